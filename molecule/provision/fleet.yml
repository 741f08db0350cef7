---
login: operator
devices: {agx: agx-orin-jp6.2-fresh, xavier: xavier-nx-jp5.1-fresh}
faults:
  agx: [apt-lock=15]
variables:
  jetson_power_mode: [MAXN, 20W_6CORE]
  jetson_power_lock_clocks: true
  jetson_power_allow_reboot: true
  jetson_base_gpu_users: [operator]
  jetson_base_swap_mib: 16
  trt_engines_models:
    - {name: tiny, onnx: tiny.onnx, precision: fp16, shapes: {x: 1x8}}
