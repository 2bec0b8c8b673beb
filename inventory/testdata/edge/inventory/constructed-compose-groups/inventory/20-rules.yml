plugin: constructed
compose:
  ansible_host: ip
  doubled: cpus * 2
  quadrupled: doubled * 2
  short: inventory_hostname | regex_replace('\\d+$', '')
  fqdn: inventory_hostname ~ '.' ~ domain
  level: tier | default('none')
  member_of: group_names | join('+')
  site: site | upper
groups:
  big: doubled > 8
  in_prod: "'prod' in group_names"
  south-side: site == 'SOUTH'
  tagged: tags is defined and tags.env == 'prod'
  everyone: true
  nobody: missing == 1
