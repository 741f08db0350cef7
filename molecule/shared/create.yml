---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot the scenario's virtual fleet
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.scenario, up, "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
