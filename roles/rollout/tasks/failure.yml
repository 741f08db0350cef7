---
- name: Record the failure
  edgefleet.jetson._rollout:
    step: note_failure
    task: "{{ ansible_failed_task.name }}"
    message: "{{ ansible_failed_result.msg | default('failed') }}"
    cause: "{{ ansible_failed_result.cause | default('') }}"
  register: rollout_turn
