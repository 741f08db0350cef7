---
# One archive for each host, in ./diagnostics or in -e diagnostics_dir=...
- name: Read the inventory
  ansible.builtin.import_playbook: plays/inventory.yml

- name: Collect diagnostics
  hosts: "{{ lookup('edgefleet.jetson._hosts', 'fleet').hosts }}"
  gather_facts: false
  tasks:
    - name: Fetch the evidence
      edgefleet.jetson.jetson_diagnostics:
        root: "{{ trt_engines_root | default(omit) }}"
        dest: "{{ diagnostics_dir | default(omit) }}"
      become: true
