---
- name: Install TensorRT, and put it on hold
  edgefleet.jetson.tensorrt_packages:
    version: "{{ tensorrt_version | default(omit) }}"
    source: "{{ tensorrt_source | default(omit) }}"
    project_dir: "{{ trt_engines_project_dir | default(omit) }}"
    root: "{{ trt_engines_root | default(omit) }}"
    hold: "{{ tensorrt_hold }}"
    lock_timeout: "{{ tensorrt_apt_lock_timeout }}"
  become: true
  register: _tensorrt_packages
  when: tensorrt_install | bool

- name: Verify TensorRT
  edgefleet.jetson.tensorrt_info:
    version: "{{ tensorrt_version | default(omit) }}"
    load: "{{ tensorrt_install }}"
    builder: "{{ trt_engines_builder | default(omit) }}"
    trtexec: "{{ trt_engines_trtexec | default(omit) }}"
    rtx_python: "{{ trt_engines_rtx_python | default(omit) }}"
  become: true
  when: not (ansible_check_mode and _tensorrt_packages is changed)
