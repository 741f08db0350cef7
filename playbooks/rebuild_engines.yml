---
# Set power and clocks, and build the engines that are stale.
- name: Rebuild
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: rebuild}
