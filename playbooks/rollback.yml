---
# Undo the newest change, or go to trt_engines_rollback_to. It never builds.
- name: Roll back
  ansible.builtin.import_playbook: plays/rollout.yml
  vars: {_rollout_operation: rollback}
