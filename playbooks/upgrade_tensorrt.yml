---
# Move to tensorrt_version and rebuild; go back where that fails.
- name: Survey
  ansible.builtin.import_playbook: plays/survey.yml
  vars: {_rollout_operation: upgrade}

- name: Stage the upgrade while the devices still serve
  hosts: "{{ lookup('edgefleet.jetson._stage', 'staging').hosts }}"
  gather_facts: false
  tasks:
    - name: Check the models, simulate apt, and fetch the new and the old packages
      edgefleet.jetson._rollout:
        step: stage_upgrade
      become: true

- name: Roll out
  ansible.builtin.import_playbook: plays/rollout.yml

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
