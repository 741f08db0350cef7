---
# Drop from edgefleet_store what no host keeps or should run. It connects to no device.
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Prune
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: prune
      run_once: true

    - name: Prune the store  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: prune
      run_once: true

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
