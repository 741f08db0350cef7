---
devices:
  nano1: orin-nano-jp6.2
  nano2: orin-nano-jp6.2
  nano3: orin-nano-jp6.2
  nx1: orin-nx-jp6.2
  nx2: orin-nx-jp6.2
  nx3: orin-nx-jp6.2
faults:
  nx1: [build-fails]
  nx2: [build-fails]
  nx3: [build-fails]
variables:
  rollout_waves: [1]
  trt_engines_reconnect_timeout: 3
  trt_engines_models:
    - {name: tiny, onnx: tiny.onnx, precision: fp16, shapes: {x: 1x8}}
