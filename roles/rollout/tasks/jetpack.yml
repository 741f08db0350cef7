---
- name: Upgrade while TensorRT's packages are not on hold
  block:
    - name: Lift apt's holds
      edgefleet.jetson._rollout:
        step: lift_apt_hold
      become: true

    - name: Run the user's tasks that upgrade JetPack
      ansible.builtin.include_tasks: "{{ _rollout_tasks.jetpack }}"
  always:
    - name: Set apt's holds again
      edgefleet.jetson._rollout:
        step: set_apt_hold
      become: true
