---
- name: Survey the fleet
  hosts: "{{ lookup('edgefleet.jetson._stage', 'fleet').hosts }}"
  strategy: linear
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
