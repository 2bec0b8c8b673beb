plugin: constructed
keyed_groups:
  - {key: site}
  - {key: site, prefix: at, separator: '-', default_value: nowhere}
  - {key: roles, prefix: role, parent_group: roles}
  - {key: tags, prefix: tag}
  - {key: tags, prefix: bare, trailing_separator: false}
  - {key: tags, prefix: filled, default_value: unset}
  - {key: cpus | string, separator: ''}
  - {key: tags.env, prefix: env, parent_group: 'zone_{{ site }}'}
