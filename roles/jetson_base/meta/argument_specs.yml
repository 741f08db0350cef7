---
argument_specs:
  main:
    short_description: Prepare a freshly flashed Jetson
    description: Gives users access to the GPU, keeps the journal across boots, and adds swap.
    options:
      jetson_base_gpu_users:
        description: Existing users to add to the groups C(video) and C(render), for access to the GPU.
        type: list
        elements: str
        default: []
      jetson_base_journal_max_mib:
        description: The size of the journal, which is kept across boots. V(0) leaves the journal as it is.
        type: int
        default: 200
      jetson_base_swap_mib:
        description: The size of a swap file to add. V(0) adds none.
        type: int
        default: 0
      jetson_base_swap_file:
        description: The path of the swap file.
        type: str
        default: /var/swapfile
