---
# meta/argument_specs.yml describes these.
jetson_base_gpu_users: []
jetson_base_journal_max_mib: 200
jetson_base_swap_mib: 0
jetson_base_swap_file: /var/swapfile
