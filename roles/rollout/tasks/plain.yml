---
# For a wave that needs none of main.yml's optional tasks. Ansible forks for each host even to skip one.
- name: Take a turn
  block:
    - name: Build
      ansible.builtin.import_tasks: build.yml
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: failure.yml
