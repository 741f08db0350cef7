---
- name: Sum up
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  strategy: linear
  gather_facts: false
  tasks:
    - name: Summary  # noqa: run-once[task]
      edgefleet.jetson._rollout:
        step: sum_up
      run_once: true

- name: Set the exit status
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'bad').hosts }}"
  gather_facts: false
  tasks:
    - name: Fail the hosts that are not as declared
      ansible.builtin.fail:
        msg: See the summary.
