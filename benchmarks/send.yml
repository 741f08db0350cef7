---
- name: Send one model, and start its job
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Start the job
      edgefleet.jetson.trt_engines:
        models: [{name: large, onnx: "{{ onnx }}", check: false}]
        cooldown_timeout: 0
        reconnect_timeout: 1
        wait: false
