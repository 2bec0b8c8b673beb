ansible_password: "{{ vault_login }}"
