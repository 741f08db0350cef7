---
devices:
  north1: orin-nano-jp6.2
  north2: orin-nano-jp6.2
  north3: orin-nano-jp6.2
  south1: orin-nano-jp6.2
  south2: orin-nano-jp6.2
  south3: orin-nano-jp6.2
variables:
  site: "{{ inventory_hostname[:5] }}"
  rollout_group_by: site
  rollout_max_per_group: 1
  rollout_waves: ["100%"]
  rollout_allow_offline: true
  trt_engines_health_command: test -s /opt/app/labels.txt
