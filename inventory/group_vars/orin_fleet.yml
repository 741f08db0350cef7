---
jetson_power_mode: MAXN_SUPER
jetson_power_lock_clocks: true
jetson_power_allow_reboot: false
tensorrt_version: "10.3"

trt_engines_models:
  - name: xfeat_backbone
    onnx: models/xfeat/xfeat_backbone.onnx
    # version: "2026.12"
    precision: fp16
    shapes:
      image: {min: 1x3x240x320, opt: 1x3x640x640, max: 1x3x1088x1920}
    workspace_mib: 2048
    check: true  # or {inputs: models/xfeat/frame.npz, max_latency_ms: 5}
    # fallbacks: [{precision: fp32, optimization_level: 0}]
    # publish: [/opt/app/xfeat_backbone_fp16.engine]

# In another group's file, give its overrides a suffix of their own. All are merged.
# trt_engines_overrides_north: {xfeat_backbone: {workspace_mib: 1024}}

# rollout_stop_after: "10%"
rollout_waves: ["10%", "30%", "100%"]
rollout_max_in_flight: 25
rollout_max_failures: 0
rollout_allow_offline: false
