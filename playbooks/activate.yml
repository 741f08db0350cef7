---
# Switch to the engines that are staged. It never builds.
- name: Activate
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: activate}
