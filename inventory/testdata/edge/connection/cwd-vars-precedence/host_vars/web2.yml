ansible_port: 2203
