---
- name: "Roll out: {{ _rollout_title | default('waves') }}"
  hosts: "{{ lookup('edgefleet.jetson._stage', _rollout_stage | default('waves')).hosts }}"
  serial: "{{ lookup('edgefleet.jetson._stage', _rollout_stage | default('waves')).serial }}"
  strategy: linear
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - name: Open the wave  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open_wave
      run_once: true
      register: _rollout_wave

    - name: Hold the later waves after too many failures
      ansible.builtin.meta: end_play
      when: _rollout_wave.halted

    - name: Give each host its turn
      ansible.builtin.include_role:
        name: edgefleet.jetson.rollout
        rolespec_validate: false
