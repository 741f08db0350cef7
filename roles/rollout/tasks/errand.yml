---
- name: Bring the release log's news, or stage an upgrade, while the device still serves
  edgefleet.jetson._rollout:
    step: run_errand
  become: true
