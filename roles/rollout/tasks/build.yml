---
# Two tasks, so that all hosts of a wave build at once, however few forks there are.
- name: Send the order and its files
  edgefleet.jetson._rollout:
    step: deliver
  become: true

# Meanwhile the hosts of the next wave receive their files.
- name: Build, prove and switch
  edgefleet.jetson._rollout:
    step: follow
  become: true
  register: rollout_turn
