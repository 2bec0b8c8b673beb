plugin: constructed
use_vars_plugins: true
compose:
  label: colour ~ "-" ~ region
keyed_groups:
  - {key: colour, prefix: seen}
