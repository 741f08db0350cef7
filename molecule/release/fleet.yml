---
devices: {north1: orin-nano-jp6.2, north2: orin-nano-jp6.2, north3: orin-nano-jp6.2}
application: true
variables:
  site: "{{ inventory_hostname[:5] }}"
  rollout_group_by: site
  rollout_waves: ["100%"]
  trt_engines_stop_services: [app]
  trt_engines_health_command: test -s /opt/app/labels.txt
