---
- name: Run the roles that have work
  ansible.builtin.include_role:
    name: edgefleet.jetson.{{ _rollout_role }}
    # The survey has validated every variable, and more strictly.
    rolespec_validate: false
  loop: [jetson_base, tensorrt, jetson_power, trt_engines]
  loop_control:
    loop_var: _rollout_role
  vars:
    tensorrt_install: true
  when: _rollout_role in _rollout_survey.roles

- name: Start the upgrade or the rollback
  edgefleet.jetson._rollout:
    step: start_job
  become: true
  register: _rollout_started
  when: _rollout_survey.own_job

- name: Follow it
  edgefleet.jetson.trt_engines_wait:
    job: "{{ _rollout_started.job }}"
    root: "{{ _rollout_started.root }}"
    reconnect_timeout: "{{ _rollout_started.patience }}"
  become: true
  when: _rollout_survey.own_job
