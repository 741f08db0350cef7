---
# Lift apt's holds, run rollout_jetpack_tasks, set the holds again, reboot if allowed, and rebuild.
- name: Upgrade JetPack
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: jetpack}
