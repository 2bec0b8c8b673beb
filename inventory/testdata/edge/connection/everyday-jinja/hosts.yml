all:
  vars:
    gates:
      - {name: gate-a.test, site: ams, up: true}
      - {name: gate-b.test, site: fra, up: true}
      - {name: gate-c.test, site: fra, up: false}
    site: "{{ inventory_hostname.split('-')[1] | lower }}"
    ansible_host: "{{ inventory_hostname | regex_replace('^(\\w+)-(\\w+)-0*(\\d+)$', '\\1\\3.\\2') | lower ~ '.test' }}"
    ansible_port: "{{ 2200 + (inventory_hostname.split('-') | last | int) * 2 }}"
    ansible_user: >-
      {% if 'db' in group_names %}postgres{% elif owner is defined %}{{ owner | replace(' ', '.') | lower }}{% else %}deploy{% endif %}
    ansible_become: "{{ (privileged | default('no') | bool) or inventory_hostname.startswith('db') }}"
    ansible_become_user: "{{ (site == 'ams') | ternary('root', 'app') }}"
    ansible_ssh_common_args: "-J {{ gates | selectattr('site', 'equalto', site) | selectattr('up') | map(attribute='name') | first }}"
  children:
    web:
      hosts:
        web-AMS-01: {owner: Ann Lee, privileged: 'yes'}
        web-fra-12:
        web-lon-03:
    db:
      hosts:
        db-fra-07:
