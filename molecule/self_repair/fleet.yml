---
devices: {six: orin-nano-jp6.2, seven: orin-nano-jp7.2}
application: true
variables:
  trt_engines_self_repair: true
  trt_engines_restart_services: [app]
  trt_engines_models:
    - {name: tiny, onnx: tiny.onnx, precision: fp16, shapes: {x: 1x8}}
