db:
  hosts: [unclosed
