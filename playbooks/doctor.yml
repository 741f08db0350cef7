---
# Try what the collection believes of a board. The archive goes to ./diagnostics, or to -e diagnostics_dir=...
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Try the beliefs
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: doctor
      run_once: true
      register: _rollout_check

    - name: Read the board, and build tiny models in a scratch store
      edgefleet.jetson._rollout:
        step: doctor
        dest: "{{ diagnostics_dir | default('diagnostics') }}"
      become: true
      when: not _rollout_check.mistakes

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
