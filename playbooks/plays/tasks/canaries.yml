---
- name: Choose the canaries  # noqa: run-once[task]
  edgefleet.jetson._open_wave:
    canaries: true
  run_once: true
  register: _rollout_wave

- name: Stop when every class is proven or held
  ansible.builtin.meta: end_play
  when: not _rollout_wave.candidates

- name: Leave the other hosts for the waves
  ansible.builtin.meta: end_host
  when: inventory_hostname not in _rollout_wave.candidates

- name: Give each canary its turn
  ansible.builtin.include_role:
    name: edgefleet.jetson.rollout
    tasks_from: "{{ _rollout_wave.tasks }}"
    rolespec_validate: false
  when: inventory_hostname in _rollout_wave.hosts

- name: Try another where one degraded or was busy
  ansible.builtin.include_tasks: canaries.yml
