ansible_user: here_all
