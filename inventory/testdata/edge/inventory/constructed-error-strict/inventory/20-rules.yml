plugin: constructed
strict: true
compose:
  a: missing
