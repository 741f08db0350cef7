---
- name: Read the inventory
  ansible.builtin.import_playbook: inventory.yml

- name: Begin
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: "{{ _rollout_operation }}"
        fleet: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
      run_once: true

    - name: Read the reports of the hosts that pull  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: gather
      run_once: true

- name: Roll out
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'surveyed').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Survey the device
      edgefleet.jetson._rollout:
        step: survey
      become: true

    - name: Decide
      ansible.builtin.import_tasks: tasks/decide.yml

    - name: Give the orders, or in check mode show them
      ansible.builtin.include_tasks: "tasks/{{ 'plan' if ansible_check_mode else 'waves' }}.yml"

- name: Sum up
  ansible.builtin.import_playbook: summary.yml
