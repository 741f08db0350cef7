---
- name: Show the host's plan
  edgefleet.jetson._rollout:
    step: show_plan
