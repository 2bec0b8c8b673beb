all:
  vars: {nothing: null, nested: "{{ missing }}", m: {a: {b: deep}, bad: "{{ missing }}", 1: one}, l: [x, y, z], flag: true, f: 1.50}
  hosts:
    null-host: {ansible_host: null, ansible_user: null, ansible_port: null}
    null-old: {ansible_user: new, ansible_ssh_user: null}
    empty-old: {ansible_user: new, ansible_ssh_user: ""}
    empty-port: {ansible_port: ""}
    zero-port: {ansible_port: 0}
    float-port: {ansible_port: 2200.0}
    spaced-port: {ansible_port: " 2200 "}
    big-port: {ansible_port: 70000}
    at: {ansible_host: me@box}
    at-var: {ansible_host: me@box, ansible_user: you}
    at-arg: {ansible_host: me@box, ansible_ssh_common_args: -l arg}
    omit: {ansible_user: "{{ missing | default(omit) }}", ansible_port: "{{ missing | d(omit) }}"}
    omit-host: {ansible_host: "{{ missing | default(omit) }}"}
    omit-old: {ansible_user: new, ansible_ssh_user: "{{ omit }}"}
    none-text: {ansible_user: "a{{ nothing }}b{{ flag }}{{ f }}"}
    none-default: {ansible_user: "a{{ nothing | default('d') }}{{ nothing | default('e', true) }}{{ '' | default('f', boolean=true) }}"}
    nested-default: {ansible_user: "{{ nested | default('d') }}{{ missing.a.b | default('e') }}{{ l[7] | default('f') }}{{ missing | default }}"}
    lazy: {ansible_user: "{{ m.a['b'] }}{{ l.1 }}{{ l[-1] }}{{ m[1] }}{{ inventory_hostname[:2] }}{{ l[1:][0] }}"}
    own-host: {ansible_ssh_common_args: "-J j-{{ ansible_host }}"}
    own-host-user: {ansible_user: "u-{{ ansible_host }}"}
    own-alias: {ansible_ssh_user: old, ansible_ssh_common_args: "-J {{ ansible_user }}@j"}
    own-alias2: {ansible_user: new, ansible_ssh_common_args: "-J {{ ansible_ssh_user }}@j"}
    own-port: {ansible_ssh_common_args: "-J j:{{ ansible_port }}"}
    own-user: {ansible_ssh_common_args: "-J {{ ansible_user }}@j"}
    other-host: {ansible_ssh_common_args: "-J {{ hostvars['own-port'].ansible_host }}"}
    loop: {ansible_user: "{{ ansible_user }}"}
    space: {ansible_user: "a {{- l[0] -}} b{# note #}"}
    env: {ansible_user: "{{ lookup('env', 'LC_ALL') }}{{ lookup('ansible.builtin.env', 'NOPE') | default('d') }}{{ lookup('env', 'NOPE', default='e') }}{{ lookup('env', 'NOPE') | default('f', true) }}"}
    short.example.com: {ansible_user: "{{ inventory_hostname_short }}{{ group_names[0] }}{{ groups.all[0] }}"}
    unsafe: {ansible_ssh_private_key_file: !unsafe "k{{ x }}"}
    keys: {ansible_private_key_file: var, ansible_ssh_args: -o IdentityFile=first, ansible_ssh_extra_args: -o IdentityFile=last}
    list-args: {ansible_ssh_common_args: [-J, j]}
    bad-args: {ansible_ssh_common_args: "-o 'x"}
    hash-args: {ansible_ssh_common_args: "-o IdentityFile=a#b"}
    number-user: {ansible_user: 1000}
    meta-host: {ansible_host: "a;b"}
    meta-user: {ansible_user: "a;b"}
    smart: {ansible_connection: smart}
    fqcn: {ansible_connection: ansible.builtin.ssh, ansible_become: 1, ansible_become_method: ansible.builtin.sudo}
    winrm: {ansible_connection: nosuch}
    empty-conn: {ansible_connection: ""}
    bad-become: {ansible_become: maybe}
    empty-become: {ansible_become: ""}
    sudo-user: {ansible_become: "T", ansible_become_user: a, ansible_sudo_user: b}
    su-user: {ansible_become: true, ansible_become_method: su, ansible_su_user: a, ansible_sudo_user: b}
    used-become: {ansible_become: true, ansible_become_password: "{{ missing }}"}
    arg-root: {ansible_become: true, ansible_ssh_common_args: -l root}
    both-proxies: {ansible_ssh_common_args: "-o ProxyCommand=x -J j"}
    upper: {ansible_host: Box.Example.COM}
