---
# From freshly flashed to live engines.
- name: Provision
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: provision}
