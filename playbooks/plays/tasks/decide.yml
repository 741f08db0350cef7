---
- name: Decide what each host is to get  # noqa: run-once[task]
  edgefleet.jetson._rollout:
    step: decide
  run_once: true
  register: _rollout_next

- name: Stop when no host has anything to do
  ansible.builtin.meta: end_play
  when: not _rollout_next.hosts

# Ansible forks for a host even to skip a task.
- name: Let go of the hosts that are done
  ansible.builtin.meta: end_host
  when: inventory_hostname not in _rollout_next.remaining
