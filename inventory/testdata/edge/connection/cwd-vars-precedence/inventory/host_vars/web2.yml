ansible_port: 2202
