---
# Move to tensorrt_version and rebuild; go back where that fails.
- name: Upgrade
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: upgrade}
