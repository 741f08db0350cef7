---
- name: Read the inventory
  ansible.builtin.import_playbook: inventory.yml

- name: Survey the fleet and plan
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'surveyed').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._open_run:
        operation: "{{ _rollout_operation }}"
      run_once: true
      register: _rollout_check

    - name: Stop at a mistake
      ansible.builtin.meta: end_play
      when: _rollout_check.mistakes

    - name: Survey the device
      edgefleet.jetson._survey:
      become: true
      register: _rollout_survey

    - name: Decide what each host is to get  # noqa: run-once[task]
      edgefleet.jetson._plan_fleet:
      run_once: true
      register: _rollout_plan

    - name: Stop if no host has work
      ansible.builtin.meta: end_play
      when: not (_rollout_plan.has_work or _rollout_plan.amended)

    - name: Complete the host's plan
      edgefleet.jetson._survey:
        again: true
      become: true
      when: ansible_check_mode or inventory_hostname in _rollout_plan.amended

    - name: Stop if there is nothing to do
      ansible.builtin.meta: end_play
      when: not lookup('edgefleet.jetson._hosts', 'waiting').any

    - name: Stage the upgrade while the devices still serve
      edgefleet.jetson._stage_upgrade:
      become: true
      when: _rollout_survey.needs_staging

    # A play's hosts are fixed when it starts. Which canaries are needed shows only as they finish.
    - name: Try the canaries
      ansible.builtin.import_tasks: tasks/canaries.yml

- name: Roll out in waves
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'waves').hosts }}"
  serial: "{{ lookup('edgefleet.jetson._hosts', 'waves').serial }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Open the wave  # noqa: run-once[task]
      edgefleet.jetson._open_wave:
      run_once: true
      register: _rollout_wave

    - name: Hold the later waves after too many failures
      ansible.builtin.meta: end_play
      when: _rollout_wave.halted

    - name: Give each host its turn
      ansible.builtin.include_role:
        name: edgefleet.jetson.rollout
        tasks_from: "{{ _rollout_wave.tasks }}"
        rolespec_validate: false  # the survey has validated every variable, and more strictly
      when: inventory_hostname in _rollout_wave.hosts

- name: Sum up
  ansible.builtin.import_playbook: summary.yml
