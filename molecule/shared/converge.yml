---
- name: Converge
  ansible.builtin.import_playbook: edgefleet.jetson.rebuild_engines
