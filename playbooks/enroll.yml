---
# Once, over SSH: let the hosts that have edgefleet_pull take their orders from the store.
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Enroll
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: enroll
      run_once: true

    - name: Put the fleet's keys in the log and the store  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: begin_enrolment
      run_once: true
      register: _rollout_check

    - name: Stop at a mistake
      ansible.builtin.meta: end_play
      when: _rollout_check.mistakes

    - name: Install the agent, its keys and its timer
      edgefleet.jetson._rollout:
        step: enroll
      become: true

    - name: Enter the devices' keys in the log  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: register
      run_once: true

    - name: Have the device try the store
      edgefleet.jetson._rollout:
        step: try_the_store
      become: true

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
