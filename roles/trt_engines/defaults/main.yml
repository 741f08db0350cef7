---
# meta/argument_specs.yml describes these.
trt_engines_models: []
trt_engines_defaults: {}
trt_engines_overrides: {}
trt_engines_named_overrides: {}
trt_engines_host_overrides: {}
trt_engines_root: /var/lib/trt-engines
trt_engines_builder: auto
trt_engines_verify: true
trt_engines_only: []
trt_engines_stage: false
trt_engines_force: false
trt_engines_retry: false
trt_engines_deep_check: false
trt_engines_max_resets: 3
trt_engines_build_timeout: 7200
trt_engines_reconnect_timeout: 600
trt_engines_max_temperature: 95
trt_engines_cooldown_timeout: 300
trt_engines_timing_cache: true
trt_engines_stop_services: []
trt_engines_restart_services: []
trt_engines_health_timeout: 60
trt_engines_keep_releases: 2
trt_engines_self_repair: false
