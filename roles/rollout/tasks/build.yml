---
# Two tasks, so that all hosts of a wave build at once, however few forks there are.
- name: Set up the device, send the models and start the job
  edgefleet.jetson._start_turn:
  become: true

- name: Send the next wave its files meanwhile  # noqa: run-once[task]
  edgefleet.jetson._send_ahead:
    host: "{{ item }}"
  loop: "{{ _rollout_wave.ahead }}"
  delegate_to: "{{ item }}"
  run_once: true
  become: true

- name: Build, prove and switch
  edgefleet.jetson._finish_turn:
  become: true
  register: rollout_turn
