---
_jetson_power_yes: ["true", "yes", "on", "1"]
