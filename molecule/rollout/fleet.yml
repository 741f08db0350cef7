---
devices: {dying: orin-nx-jp6.2, working: orin-nx-jp6.2, idle: orin-nx-jp6.2}
faults:
  dying: [dies-in-build]
variables:
  trt_engines_reconnect_timeout: 1
  trt_engines_models:
    - {name: tiny, onnx: tiny.onnx, precision: fp16, shapes: {x: 1x8}}
