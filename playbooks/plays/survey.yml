---
- name: Survey the fleet
  # With no host, Ansible would do nothing and call that a success.
  hosts: >-
    {{ 'all' if groups['all'] and (ansible_limit | default('') != 'localhost' or 'localhost' in groups['all'])
       else undef(hint='No host matched. Add your devices to the inventory, or name it with -i.') }}
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: check
        given: {operation: "{{ _rollout_operation }}"}
      run_once: true
      register: _rollout_check

    - name: Stop at a mistake
      ansible.builtin.meta: end_play
      when: _rollout_check.mistakes

    - name: Survey the device
      edgefleet.jetson._rollout:
        step: survey
        given: {operation: "{{ _rollout_operation }}"}
      become: true
      register: _rollout_survey
