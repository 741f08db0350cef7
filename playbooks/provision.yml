---
# From freshly flashed to live engines.
- name: Survey
  ansible.builtin.import_playbook: plays/survey.yml
  vars: {_rollout_operation: provision}

- name: Roll out
  ansible.builtin.import_playbook: plays/rollout.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
