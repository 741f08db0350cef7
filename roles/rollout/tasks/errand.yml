---
- name: Bring news or files, stage an upgrade or await a probation, while the device still serves
  edgefleet.jetson._rollout:
    step: run_errand
  become: true
