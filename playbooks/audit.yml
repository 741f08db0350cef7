---
# Refresh the facts and report drift. It changes nothing on a device.
- name: Survey
  ansible.builtin.import_playbook: plays/survey.yml
  vars: {_rollout_operation: audit}

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
