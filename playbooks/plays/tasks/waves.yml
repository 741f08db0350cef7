---
# Ansible has no loop that ends on a condition, and can nest only so many includes. So each depth takes many waves.
- name: Go through the waves that are foreseen
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ range(_rollout_next.waves) | list }}"
  loop_control:
    loop_var: _rollout_wave

- name: Go on with those that were not
  ansible.builtin.include_tasks: waves.yml
