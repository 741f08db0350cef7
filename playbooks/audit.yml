---
# Refresh the facts and report drift. It changes nothing on a device.
- name: Audit
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: audit}
