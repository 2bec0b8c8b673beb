db:
  hosts:
    db1:
    web1:
      tier: 2
