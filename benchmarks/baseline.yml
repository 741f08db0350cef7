---
# What a competent user would write from builtin modules, for the same inventory.
- name: Build engines by hand
  hosts: all
  gather_facts: false
  become: true
  vars:
    directory: /opt/baseline
  tasks:
    - name: Query the power mode
      ansible.builtin.command: /usr/sbin/nvpmodel -q
      changed_when: false
      register: mode

    - name: Set it
      ansible.builtin.command: /usr/sbin/nvpmodel -m 2
      changed_when: true
      when: jetson_power_mode not in mode.stdout

    - name: Lock the clocks
      ansible.builtin.command: /usr/bin/jetson_clocks
      changed_when: false

    - name: Check TensorRT's version
      ansible.builtin.command:
        argv: [dpkg-query, -W, -f, "${Version}", libnvinfer10]
      changed_when: false
      failed_when: not version.stdout.startswith(tensorrt_version)
      register: version

    - name: Copy the models
      ansible.builtin.copy:
        src: "{{ trt_engines_project_dir }}/{{ item.onnx }}"
        dest: "{{ directory }}/"
        mode: "0644"
      loop: "{{ trt_engines_models }}"
      register: copies

    - name: Read their stamps
      ansible.builtin.slurp:
        src: "{{ directory }}/{{ item.item.name }}.stamp"
      loop: "{{ copies.results }}"
      failed_when: false
      register: stamps

    - name: Build those that are stale
      ansible.builtin.shell: >-
        /usr/src/tensorrt/bin/trtexec --onnx={{ model.onnx }} --saveEngine={{ model.name }}.engine --fp16
        > {{ model.name }}.log 2>&1 && printf %s {{ stamp | quote }} > {{ model.name }}.stamp
      args:
        chdir: "{{ directory }}"
      vars:
        model: "{{ item.item.item }}"
        stamp: "{{ item.item.checksum }} {{ version.stdout }}"
      loop: "{{ stamps.results }}"
      changed_when: true
      when: item.content | default('') | b64decode != stamp

    - name: Read the results
      ansible.builtin.command: grep "Latency" {{ directory }}/{{ item.name }}.log
      loop: "{{ trt_engines_models }}"
      changed_when: false
