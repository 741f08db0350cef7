---
# meta/argument_specs.yml describes these.
tensorrt_install: false
tensorrt_hold: true
tensorrt_apt_lock_timeout: 600
tensorrt_allow_no_way_back: false
