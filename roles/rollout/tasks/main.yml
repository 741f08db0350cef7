---
# A failure is recorded and rescued. Ansible would drop the host's wave-mates, or end the run before the summary.
- name: Take a turn
  ignore_unreachable: true
  block:
    - name: Ask whether the device is busy
      edgefleet.jetson._ask_busy:
      become: true
      when: _rollout_survey.asks_busy

    - name: Do the work
      block:
        - name: Run the user's tasks before the turn
          ansible.builtin.include_tasks: "{{ _rollout_survey.before }}"
          when: _rollout_survey.before is not none

        - name: Upgrade JetPack
          ansible.builtin.include_tasks: jetpack.yml
          when: _rollout_survey.jetpack is not none and inventory_hostname not in _rollout_plan.repairing

        - name: Build
          ansible.builtin.import_tasks: build.yml
      rescue:
        - name: Record the failure
          ansible.builtin.import_tasks: failure.yml

    - name: Run the user's tasks after the turn
      ansible.builtin.include_tasks: "{{ _rollout_survey.after }}"
      when: _rollout_survey.after is not none
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: failure.yml
