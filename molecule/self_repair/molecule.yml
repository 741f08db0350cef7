---
# Repair at boot, with no controller.
scenario:
  name: self_repair
