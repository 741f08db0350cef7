---
# Set power and clocks, and build the engines that are stale.
- name: Survey
  ansible.builtin.import_playbook: plays/survey.yml
  vars: {_rollout_operation: rebuild}

- name: Roll out
  ansible.builtin.import_playbook: plays/rollout.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
