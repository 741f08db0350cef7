---
argument_specs:
  main:
    short_description: Set a Jetson's power mode and clocks
    description: Sets the power mode by name, and locks or releases the clocks.
    options:
      jetson_power_mode:
        description: A name or an id, or a list of which the first that the board has is taken. Unset, the mode is left alone.
        type: raw
      jetson_power_lock_clocks:
        description:
          - V(true) locks the clocks, now and at every boot. V(build) locks them only while building and timing.
          - V(false) undoes what V(true) did, and leaves alone clocks that something else locked.
        type: raw
        default: false
      jetson_power_allow_reboot:
        description: Whether the device may be rebooted for a change of mode, or an upgrade of JetPack, that needs it.
        type: bool
        default: false
      jetson_power_reboot_timeout:
        description: Seconds to wait for it to come back.
        type: int
        default: 600
