---
# Check every declaration against its ONNX and tensorrt_version. It connects to nothing.
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Validate
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: open
        operation: validate
      run_once: true

    - name: Check the models against the declared TensorRT
      edgefleet.jetson._rollout:
        step: validate

- name: Sum up
  ansible.builtin.import_playbook: plays/summary.yml
