plugin: ansible.builtin.constructed
groups:
  big_web: "'big' in group_names and 'web' in group_names"
