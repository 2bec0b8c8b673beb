# The second task lasts until the file "go-on" is in the directory "work".
- hosts: all
  connection: local
  gather_facts: false
  tasks:
    - name: Take note
      ansible.builtin.raw: echo ran >>{{ work | quote }}/runs

    - name: Work for long
      ansible.builtin.shell: |
        trap '' TERM
        setsid sleep 1001 >/dev/null 2>&1 &
        until [ -e go-on ]; do sleep 0.05; done
        kill -KILL $!
      args:
        chdir: "{{ work }}"
