---
# One archive for each host, in ./diagnostics or in -e diagnostics_dir=...
- name: Collect diagnostics
  hosts: >-
    {{ 'all' if groups['all'] and (ansible_limit | default('') != 'localhost' or 'localhost' in groups['all'])
       else undef(hint='No host matched. Add your devices to the inventory, or name it with -i.') }}
  gather_facts: false
  tasks:
    - name: Fetch the evidence
      edgefleet.jetson.jetson_diagnostics:
        root: "{{ trt_engines_root | default(omit) }}"
        dest: "{{ diagnostics_dir | default(omit) }}"
      become: true
