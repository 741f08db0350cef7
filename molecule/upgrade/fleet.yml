---
devices:
  nano1: orin-nano-jp6.2
  nano2: orin-nano-jp6.2
  nx1: orin-nx-jp6.2
  nx2: orin-nx-jp6.2
  nx3: orin-nx-jp6.2
  six: orin-nx-jp6.0
  seven: agx-orin-jp7.2.2
application: true
variables:
  rollout_waves: ["100%"]
  trt_engines_stop_services: [app]
  trt_engines_models:
    - {name: tiny, onnx: tiny.onnx, precision: fp16, shapes: {x: 1x8}}
