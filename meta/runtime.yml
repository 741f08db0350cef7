---
requires_ansible: ">=2.18.0"
plugin_routing:
  modules:
    jetson_base:
      action_plugin: edgefleet.jetson._device
    jetson_clocks:
      action_plugin: edgefleet.jetson._device
    jetson_facts:
      action_plugin: edgefleet.jetson._device
    tensorrt_info:
      action_plugin: edgefleet.jetson._device
    trt_engine_info:
      action_plugin: edgefleet.jetson._device
