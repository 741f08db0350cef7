---
# Separate tasks, so that all hosts of a wave build at once, however few forks there are.
- name: Send the order and its files
  edgefleet.jetson._rollout:
    step: deliver
  become: true

# Before the builds are followed, which takes a fork for each.
- name: Send the next wave its files meanwhile
  edgefleet.jetson._rollout:
    step: send_ahead
  become: true
  when: not _rollout_next.hosts[inventory_hostname].has_turn

- name: Build, prove and switch
  edgefleet.jetson._rollout:
    step: follow
  become: true
  register: rollout_turn
