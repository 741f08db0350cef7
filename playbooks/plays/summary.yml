---
- name: Sum up
  hosts: all
  strategy: linear
  gather_facts: false
  tasks:
    - name: Summary  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: summarize
      run_once: true

- name: Set the exit status
  hosts: "{{ lookup('edgefleet.jetson._stage', 'bad').hosts }}"
  gather_facts: false
  tasks:
    - name: Fail the hosts that are not as declared
      edgefleet.jetson._rollout:
        step: fail_host
