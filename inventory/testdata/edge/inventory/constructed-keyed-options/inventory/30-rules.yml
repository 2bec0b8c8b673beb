plugin: constructed
leading_separator: false
keyed_groups:
  - {key: site}
