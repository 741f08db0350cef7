---
# meta/argument_specs.yml describes these.
jetson_power_lock_clocks: false
jetson_power_allow_reboot: false
jetson_power_reboot_timeout: 600
