---
# Build one model in several ways on the hosts that -l names. docs/tasks/int8.md has its variables.
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Compare
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: compare
      run_once: true
      register: _rollout_check

    - name: Build, score and time each variant in a scratch store
      edgefleet.jetson._rollout:
        step: compare
        model: "{{ compare_model | default('') }}"
        variants: "{{ compare_variants | default([]) }}"
      become: true
      when: not _rollout_check.mistakes

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
