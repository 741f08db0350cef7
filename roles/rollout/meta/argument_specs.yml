---
argument_specs:
  main:
    short_description: One host's turn in a rollout
    description: The collection's playbooks run this role; yours cannot. Waves and limits are read from the first host.
    options:
      edgefleet_hosts:
        description: The pattern of hosts that the collection's playbooks target, by default C(all). C(-l) narrows it further.
        type: raw
        version_added: 0.2.0
      edgefleet_pull:
        description:
          - A host that has it pulls its orders from the store, once C(enroll) has run for it. C(true) is for a stick alone.
          - C(url) is where the device finds the store, by HTTPS, as C(s3://) or as a path. C(every) is how often it looks, by default C(5m).
          - It may have C(headers); C(access_key), C(secret_key), C(region) and C(endpoint); C(proxy); and C(ca), a file of certificates.
        type: raw
        version_added: 0.2.0
      edgefleet_store:
        description: Where the controller finds that store. A directory, or any address that fsspec opens.
        type: str
        version_added: 0.2.0
      edgefleet_signing_key:
        description: The SSH key that signs orders, or the public half of one that is in an agent.
        type: str
        version_added: 0.2.0
      edgefleet_public_keys:
        description: Every key that may sign orders, each as its text or as a file. Unset, they stay as they are. At first that is the signing key.
        type: raw
        version_added: 0.2.0
      rollout_canaries:
        description: Hosts or groups to take the canaries from, where a class has one of them.
        type: list
        elements: str
        default: []
      rollout_waves:
        description: The size of each wave after the canaries, in hosts or as a percentage of those with work. The last repeats.
        type: raw
        default: ["10%", "30%", "100%"]
      rollout_max_in_flight:
        description: No wave is larger than this.
        type: int
        default: 25
      rollout_max_transfers:
        description:
          - No more hosts than this receive or download files at once, in the whole run. Unset, a whole wave may.
          - Transfers of up to 1 MiB do not count.
        type: int
        version_added: 0.2.0
      rollout_max_failures:
        description: More failures than this past the canaries hold every later wave. A number or a percentage.
        type: raw
        default: 0
      rollout_stop_after:
        description:
          - A change reaches this many hosts and rests there, run after run. A number, a percentage, or V(canaries).
          - The others are C(waiting). Raise it or remove it to go on.
        type: raw
        version_added: 0.2.0
      rollout_group_by:
        description: The name of a host variable, such as V(site). A ring is spread over its values.
        type: str
        version_added: 0.2.0
      rollout_max_per_group:
        description: No more hosts than this with the same value of that variable have their turn at once, canaries included.
        type: int
        version_added: 0.2.0
      rollout_window:
        description:
          - The hours in which a host may switch, stop services and reboot, as C(from), C(to) and C(zone).
          - Outside them it receives its files, builds if that stops no service, and waits. Going back never waits.
        type: raw
        version_added: 0.2.0
      trt_engines_rollback_to:
        description: For C(rollback), the kept version to go to, by model name. Unset, it rejects the newest rollout.
        type: dict
        version_added: 0.2.0
      rollout_allow_degraded:
        description: Whether a class goes on although its canaries ended with degraded engines.
        type: bool
        default: false
      rollout_allow_offline:
        description: Whether the exit status may be 0 although hosts were offline or busy.
        type: bool
        default: false
      rollout_take_over:
        description:
          - Whether to supersede, or go on with, a rollout that devices tell of and this project's release log lacks.
          - Give it with C(-e), for one run.
        type: bool
        version_added: 0.2.0
        default: false
      rollout_busy_command:
        description:
          - A command on the device that exits with 0 when it is busy, and with 1 to 123 when it is free.
          - It is asked before a host's turn and before each build attempt, reboot and switch. No shell runs it.
        type: raw
      rollout_before_tasks:
        description: A file of your own tasks to run before a host's turn. If they fail, so does the host.
        type: str
      rollout_after_tasks:
        description: A file of your own tasks to run after it, also after a failure. C(rollout_turn.status) tells how it went.
        type: str
      rollout_jetpack_tasks:
        description: For C(upgrade_jetpack), a file of your own tasks that upgrade JetPack. They must be safe to run again.
        type: str
        version_added: 0.2.0
      rollout_jetpack_l4t:
        description: The L4T release that those tasks lead to, such as C("36.4.7"). They run on the hosts that are below it.
        type: raw
        version_added: 0.2.0
