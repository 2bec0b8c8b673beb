plugin: constructed
compose:
  ansible_host: ip
  ansible_port: 2200 + inventory_hostname[-1] | int
keyed_groups:
  - {key: site, prefix: site}
