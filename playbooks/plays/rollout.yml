---
# A play's hosts are chosen when it starts, so each round of canaries is a play of its own.
- name: One canary from each class
  ansible.builtin.import_playbook: turns.yml
  vars: {_rollout_stage: canaries, _rollout_title: canaries}

- name: Another where the first degraded or was busy
  ansible.builtin.import_playbook: turns.yml
  vars: {_rollout_stage: canaries, _rollout_title: second canaries}

- name: And a last one
  ansible.builtin.import_playbook: turns.yml
  vars: {_rollout_stage: canaries, _rollout_title: third canaries}

- name: The rest, wave by wave
  ansible.builtin.import_playbook: turns.yml
  vars: {_rollout_stage: waves, _rollout_title: waves}
