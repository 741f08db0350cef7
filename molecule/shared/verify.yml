---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the scenario's tests, in order, on the converged fleet
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, -qx, "{{ lookup('env', 'MOLECULE_SCENARIO_DIRECTORY') }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false
      register: pytest

    - name: Show their count
      ansible.builtin.debug:
        msg: "{{ pytest.stdout_lines[-1] }}"
