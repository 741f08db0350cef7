---
orin_fleet:
  hosts:
  # orin-01:
  #   ansible_host: 192.0.2.11
  # orin-02:
  #   ansible_host: 192.0.2.12
  vars:
    ansible_user: nvidia
