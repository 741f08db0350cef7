---
# Release the holds, run rollout_jetpack_tasks, hold again, reboot if allowed, and rebuild.
- name: Upgrade JetPack
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: jetpack}
