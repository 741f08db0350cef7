---
- name: Give each host its turn
  ansible.builtin.include_role:
    name: edgefleet.jetson.rollout
    tasks_from: "{{ _rollout_next.tasks }}"
    rolespec_validate: false  # the survey has validated every variable, and more strictly
  when: inventory_hostname in _rollout_next.hosts

- name: Decide again
  ansible.builtin.import_tasks: decide.yml
