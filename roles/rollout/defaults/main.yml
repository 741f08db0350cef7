---
# meta/argument_specs.yml describes these.
rollout_canaries: []
rollout_waves: ["10%", "30%", "100%"]
rollout_max_in_flight: 25
rollout_max_failures: 0
rollout_allow_degraded: false
rollout_allow_offline: false
rollout_take_over: false
