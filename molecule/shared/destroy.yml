---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the scenario's virtual fleet
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.scenario, down, "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
