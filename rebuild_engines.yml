---
- name: Rebuild the engines
  ansible.builtin.import_playbook: playbooks/rebuild_engines.yml
