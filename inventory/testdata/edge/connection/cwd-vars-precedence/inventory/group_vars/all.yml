ansible_user: beside_all
ansible_port: 2201
