---
argument_specs:
  main:
    short_description: Build, prove and switch TensorRT engines on each device
    description: Builds each stale engine on the device, proves it, and switches all of them live together.
    options:
      trt_engines_models:
        description: The list of models, up to 500. Their options are those of C(models) in M(edgefleet.jetson.trt_engines).
        type: raw
        default: []
      trt_engines_defaults:
        description: Model options that apply to every model that does not set them.
        type: dict
        default: {}
      trt_engines_overrides:
        description: By model name, options that replace the model's own. Give each group its own variable,
          with any suffix, as in C(trt_engines_overrides_site). All are merged, and two that disagree are an error.
        type: dict
        default: {}
      trt_engines_named_overrides:
        description: Those variables with a suffix, by their names. The playbooks and the role fill it in.
        type: dict
        version_added: 0.2.0
        default: {}
      trt_engines_host_overrides:
        description: By model name, options that are laid over all of those. Meant for one host.
        type: dict
        default: {}
      trt_engines_project_dir:
        description: Where relative paths on the controller start. By default, where C(ansible-playbook) was started.
        type: str
      trt_engines_root:
        description: The store on the device. Nobody but root may be able to write to it, or to a directory above it.
        type: str
        default: /var/lib/trt-engines
      trt_engines_builder:
        description: V(trtexec), V(rtx), or V(auto) for trtexec where there is one and else, off a Jetson, TensorRT-RTX.
        type: str
        default: auto
      trt_engines_trtexec:
        description: The path of trtexec, or a command that ends in it, such as a C(docker run). By default it is found.
        type: raw
      trt_engines_rtx_python:
        description: The Python that has C(tensorrt_rtx). By default, the one that Ansible uses on that host.
        type: str
      trt_engines_verify:
        description: With V(false), engines go live without having been run, and are recorded as not verified.
        type: bool
        default: true
      trt_engines_only:
        description: Names of the models to work on. The other live engines stay as they are.
        type: list
        elements: str
        default: []
      trt_engines_stage:
        description: Build and prove, and switch nothing. The playbook C(activate), or a run without this, then switches.
        type: bool
        version_added: 0.2.0
        default: false
      trt_engines_force:
        description: Build even the engines that are current.
        type: bool
        default: false
      trt_engines_retry:
        description: Forgive the device's resets, lift its quarantine and rejections, and build degraded engines again.
        type: bool
        default: false
      trt_engines_deep_check:
        description: Hash the device's engines, even if their size, times and inode are unchanged.
        type: bool
        default: false
      trt_engines_max_resets:
        description: After this many resets by builds, over all its models, a device is quarantined.
        type: int
        default: 3
      trt_engines_build_timeout:
        description: Seconds after which a builder is ended, with its whole process group.
        type: int
        default: 7200
      trt_engines_reconnect_timeout:
        description: Seconds to wait for a device that stops answering during its work.
        type: int
        default: 600
      trt_engines_max_temperature:
        description: No build starts while a thermal zone is above this, in degrees Celsius.
        type: int
        default: 95
      trt_engines_cooldown_timeout:
        description: >-
          Seconds to wait for it to cool. The first wait comes before any service is stopped. If a build heats the board
          again, the services stay down while it cools for the next.
        type: int
        default: 300
      trt_engines_build_power_mode:
        description: A faster mode to build in. It must have the GPU mask of the running mode, in which latency is measured.
        type: raw
      trt_engines_timing_cache:
        description: Keep a timing cache on the device, for each TensorRT build and GPU configuration.
        type: bool
        default: true
      trt_engines_stop_services:
        description: >-
          Systemd units to stop during the builds. Those that were running come back, whatever happens, and so do the
          units that stopped with them.
        type: list
        elements: str
        default: []
      trt_engines_restart_services:
        description: Systemd units to restart after a switch.
        type: list
        elements: str
        default: []
      trt_engines_health_command:
        description: >-
          A command on the device that must exit with 0 after a switch, or the device switches back. No shell runs it.
          Each survey asks it too. If its program is not there, nothing is built or switched.
        type: raw
      trt_engines_health_timeout:
        description: Seconds for which the application may fail, after a switch and in its probation.
        type: int
        default: 60
      trt_engines_probation:
        description: >-
          For so long after a switch, the device keeps asking how the application is, and goes back by itself if that
          fails. Seconds, or a time such as V(30m), up to V(28d). Unset, it is 10 s where units are restarted.
        type: raw
        version_added: 0.2.0
      trt_engines_keep_releases:
        description: How many of the releases that were last live to keep, the live one included. A rollback needs 2.
        type: int
        default: 2
      trt_engines_self_repair:
        description: At boot, before those services, rebuild the engines that can no longer load, with no controller.
        type: bool
        default: false
      trt_engines_metrics_file:
        description: A C(.prom) file in the directory of node_exporter's textfile collector, written after each job and boot.
        type: str
        version_added: 0.2.0
