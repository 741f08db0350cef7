---
# Shows trt_build_facts. Its name must sort after the files that define the hosts.
plugin: edgefleet.jetson.build_facts
