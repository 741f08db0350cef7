---
- name: Upgrade while TensorRT's packages are not held
  block:
    - name: Release the holds
      edgefleet.jetson._rollout:
        step: unhold_packages
      become: true

    - name: Run the user's tasks that upgrade JetPack
      ansible.builtin.include_tasks: "{{ _rollout_tasks.jetpack }}"
  always:
    - name: Hold again
      edgefleet.jetson._rollout:
        step: hold_packages
      become: true
