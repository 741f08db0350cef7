---
# Take the devices that -l names out of service.
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Uninstall
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: uninstall
      run_once: true
      register: _rollout_check

    - name: Remove the engines, the store, the units and apt's holds
      edgefleet.jetson._rollout:
        step: uninstall
      become: true
      when: not _rollout_check.mistakes

    - name: Forget the keys of those that pulled  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: unregister
      run_once: true

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
