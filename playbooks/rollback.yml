---
# Go back to the previous release, with no build.
- name: Roll back
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: rollback}
