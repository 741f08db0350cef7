---
# Go back to the previous release, with no build.
- name: Survey
  ansible.builtin.import_playbook: plays/survey.yml
  vars: {_rollout_operation: rollback}

- name: Go back
  ansible.builtin.import_playbook: plays/turns.yml
  vars: {_rollout_stage: waves, _rollout_title: the previous release}

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
