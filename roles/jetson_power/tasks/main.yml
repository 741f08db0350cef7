---
- name: Set the power mode
  edgefleet.jetson.nvpmodel:
    mode: "{{ jetson_power_mode }}"
    allow_reboot: "{{ jetson_power_allow_reboot }}"
    reboot_timeout: "{{ jetson_power_reboot_timeout }}"
    busy_command: "{{ rollout_busy_command | default(omit) }}"
  become: true
  when: jetson_power_mode | default(none) not in [none, '', []]

- name: Set the clocks
  edgefleet.jetson.jetson_clocks:
    state: "{{ 'locked' if jetson_power_lock_clocks | string | lower | trim | replace('build', 'no') | bool else 'released' }}"
  become: true
