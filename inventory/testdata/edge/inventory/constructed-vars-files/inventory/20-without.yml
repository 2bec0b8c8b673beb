plugin: constructed
keyed_groups:
  - {key: colour, prefix: unseen}
  - {key: owner, prefix: owner}
