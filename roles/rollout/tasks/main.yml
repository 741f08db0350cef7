---
# A failure is recorded and rescued, or Ansible would end the run before its summary. A host that is unreachable in one
# of the user's tasks leaves the play with its turn open, so that the next run finishes the turn.
- name: Take a turn
  vars:
    _rollout_tasks: "{{ _rollout_next.hosts[inventory_hostname] }}"
  block:
    - name: Ask whether the device is busy
      edgefleet.jetson._rollout:
        step: open_turn
      become: true
      when: _rollout_tasks.has_turn

    - name: Do the work
      block:
        - name: Run the user's tasks before the turn
          ansible.builtin.include_tasks: "{{ _rollout_tasks.before }}"
          when: _rollout_tasks.before is not none

        - name: Upgrade JetPack
          ansible.builtin.include_tasks: jetpack.yml
          when: _rollout_tasks.jetpack is not none

        - name: Build
          ansible.builtin.import_tasks: build.yml
      rescue:
        - name: Record the failure
          ansible.builtin.import_tasks: failure.yml

    - name: Run the user's tasks after the turn
      ansible.builtin.include_tasks: "{{ _rollout_tasks.after }}"
      when: _rollout_tasks.after is not none

    - name: Note that they have run
      edgefleet.jetson._rollout:
        step: close_turn
      become: true
      when: _rollout_tasks.after is not none
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: failure.yml
