---
# A failure is recorded and rescued. Ansible would drop the host's wave-mates, or end the run before the summary.
- name: Take a turn
  block:
    - name: Ask whether the device is busy
      edgefleet.jetson._rollout:
        step: ask_busy
        given: {busy_command: "{{ rollout_busy_command }}"}
      become: true
      when: rollout_busy_command | default(none) not in [none, '', []]

    - name: Do the work
      block:
        - name: Run the user's tasks before the turn
          ansible.builtin.include_tasks: "{{ _rollout_survey.tasks.before }}"
          when: _rollout_survey.tasks.before is not none

        - name: Do what the survey found
          ansible.builtin.import_tasks: work.yml

        - name: Close the turn
          edgefleet.jetson._rollout:
            step: close_turn
          become: true
          register: rollout_turn
      rescue:
        - name: Record the failure
          ansible.builtin.import_tasks: failure.yml

    - name: Run the user's tasks after the turn
      ansible.builtin.include_tasks: "{{ _rollout_survey.tasks.after }}"
      when: _rollout_survey.tasks.after is not none
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: failure.yml
