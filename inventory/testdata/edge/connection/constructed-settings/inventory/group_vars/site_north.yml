ansible_user: nora
