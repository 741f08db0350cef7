---
- name: Upgrade while TensorRT's packages are not held
  block:
    - name: Release the holds
      edgefleet.jetson._set_holds:
        released: true
      become: true

    - name: Run the user's tasks that upgrade JetPack
      ansible.builtin.include_tasks: "{{ _rollout_survey.jetpack }}"
  always:
    - name: Hold again
      edgefleet.jetson._set_holds:
      become: true
