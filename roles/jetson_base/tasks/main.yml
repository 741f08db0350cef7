---
- name: Give GPU access, keep the journal and add swap
  edgefleet.jetson.jetson_base:
    gpu_users: "{{ jetson_base_gpu_users }}"
    journal_max_mib: "{{ jetson_base_journal_max_mib }}"
    swap_mib: "{{ jetson_base_swap_mib }}"
    swap_file: "{{ jetson_base_swap_file }}"
  become: true
