ansible_user: beside_web
