---
login: operator
devices: {nano: orin-nano-jp6.2, nx: orin-nx-jp6.2, xavier: xavier-nx-jp5.1}
variables:
  jetson_power_mode: [MAXN_SUPER, MODE_20W_6CORE]
  jetson_power_lock_clocks: true
  trt_engines_models:
    - name: backbone
      onnx: backbone.onnx
      precision: fp16
      shapes:
        image: {min: 1x3x240x320, opt: 1x3x640x640, max: 1x3x1088x1920}
      workspace_mib: 2048
    - {name: tiny, onnx: tiny.onnx, shapes: {x: 1x8}}
    - {name: external, onnx: external.onnx, shapes: {x: 1x8}}
