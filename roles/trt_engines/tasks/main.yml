---
# Two tasks, so that all hosts build at once, however few forks there are.
- name: Send the models and start the job
  edgefleet.jetson.trt_engines:
    models: "{{ trt_engines_models }}"
    defaults: "{{ trt_engines_defaults }}"
    overrides: "{{ trt_engines_overrides }}"
    named_overrides: "{{ trt_engines_named_overrides | combine(dict(_trt_engines_names | zip(query('ansible.builtin.vars', *_trt_engines_names)))) }}"
    host_overrides: "{{ trt_engines_host_overrides }}"
    project_dir: "{{ trt_engines_project_dir | default(omit) }}"
    root: "{{ trt_engines_root }}"
    builder: "{{ trt_engines_builder }}"
    trtexec: "{{ trt_engines_trtexec | default(omit) }}"
    rtx_python: "{{ trt_engines_rtx_python | default(omit) }}"
    verify: "{{ trt_engines_verify }}"
    only: "{{ trt_engines_only }}"
    stage: "{{ trt_engines_stage }}"
    force: "{{ trt_engines_force }}"
    retry: "{{ trt_engines_retry }}"
    deep_check: "{{ trt_engines_deep_check }}"
    max_resets: "{{ trt_engines_max_resets }}"
    build_timeout: "{{ trt_engines_build_timeout }}"
    reconnect_timeout: "{{ trt_engines_reconnect_timeout }}"
    max_temperature: "{{ trt_engines_max_temperature }}"
    cooldown_timeout: "{{ trt_engines_cooldown_timeout }}"
    build_power_mode: "{{ trt_engines_build_power_mode | default(omit) }}"
    timing_cache: "{{ trt_engines_timing_cache }}"
    stop_services: "{{ trt_engines_stop_services }}"
    restart_services: "{{ trt_engines_restart_services }}"
    health_command: "{{ trt_engines_health_command | default(omit) }}"
    health_timeout: "{{ trt_engines_health_timeout }}"
    probation: "{{ trt_engines_probation | default(omit) }}"
    keep_releases: "{{ trt_engines_keep_releases }}"
    self_repair: "{{ trt_engines_self_repair }}"
    metrics_file: "{{ trt_engines_metrics_file | default(omit) }}"
    tensorrt_version: "{{ tensorrt_version | default(omit) }}"
    lock_clocks: "{{ jetson_power_lock_clocks | default(omit) }}"
    busy_command: "{{ rollout_busy_command | default(omit) }}"
    wait: false
  become: true
  register: _trt_engines_started
  vars:
    _trt_engines_names: "{{ query('ansible.builtin.varnames', '^trt_engines_overrides_') }}"

- name: Build, prove and switch
  edgefleet.jetson.trt_engines_wait:
    job: "{{ _trt_engines_started.job }}"
    root: "{{ trt_engines_root }}"
    reconnect_timeout: "{{ trt_engines_reconnect_timeout }}"
    return_engines: false
  become: true
  when: _trt_engines_started.job is not none
