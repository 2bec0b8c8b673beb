all:
  vars: {owner: ops}
  children:
    web:
      hosts: {web1: , web2: }
