---
- name: Bring news or files, prefetch an upgrade or await a probation, while the device still serves
  edgefleet.jetson._rollout:
    step: run_errand
  become: true
