from tests.site import wait_until

NANOS, NXS = ["nano1", "nano2", "nano3"], ["nx1", "nx2", "nx3"]


def statuses(site, hosts):
    return [site.facts(host)["status"] for host in hosts]


def test_a_failed_canary_holds_its_class_and_the_other_completes(site):
    output = site.run(ok=False)
    assert statuses(site, NANOS + NXS) == ["current"] * 3 + ["failed", "held", "held"]
    assert [len(site.builds(host)) for host in NXS] == [1, 0, 0]
    assert "held (2): its canary nx1 failed [nx2, nx3]" in output


def test_so_does_a_canary_that_dies_mid_build(site):
    for host in NXS:
        site.fleet.fault(host, "none")
    site.fleet.fault("nx2", "dies-in-build")
    output = site.run(ok=False)
    assert statuses(site, NANOS + NXS) == ["current"] * 3 + ["held", "failed", "held"]
    assert "failed, unreachable (1): nx2" in output


def test_offline_and_busy_hosts_hold_nobody_and_the_users_tasks_run(site):
    seen = site.facts("nx2")["last_seen"]
    note = "- ansible.builtin.shell: echo {} >> /opt/turns\n  become: true\n"
    (site.directory / "before.yml").write_text(note.format("before"))
    (site.directory / "after.yml").write_text(note.format("after {{ rollout_turn.status }}"))
    site.declare(
        rollout_busy_command="test -e /opt/mission", rollout_before_tasks="before.yml", rollout_after_tasks="after.yml"
    )
    site.on("nx1", "touch", "/opt/mission")

    site.run(ok=False)

    assert statuses(site, NXS) == ["busy", "offline", "current"]
    assert site.facts("nx2")["last_seen"] == seen
    assert site.on("nx3", "cat", "/opt/turns").splitlines() == ["before", "after current"]
    assert "1 busy, 1 offline" in site.run("rebuild_engines", "-e", "rollout_allow_offline=true")


def test_a_mission_that_starts_during_the_build_stops_the_switch_and_the_next_run_picks_up(site):
    site.on("nx1", "rm", "/opt/mission")
    site.fleet.on("nx2")
    site.fleet.fault("nx1", "slow-build=4")
    site.declare(rollout_canaries=["nx1"])
    run = site.start("rebuild_engines", "-l", "nx*")
    wait_until(lambda: len(site.builds("nx1")) == 2)
    site.on("nx1", "touch", "/opt/mission")
    site.finish(run, ok=False)
    assert statuses(site, NXS) == ["busy", "current", "current"]

    site.on("nx1", "rm", "/opt/mission")
    site.run()
    assert len(site.builds("nx1")) == 2


def test_too_many_failures_hold_the_later_waves_and_two_degraded_canaries_their_class(site):
    site.declare(
        trt_engines_overrides={"tiny": {"optimization_level": 4}}, rollout_before_tasks=None, rollout_after_tasks=None
    )
    site.fleet.fault("nx1", "none")
    site.fleet.fault("nano2", "build-fails")
    for host in NXS:
        site.fleet.fault(host, "oom-kill=600")

    output = site.run(ok=False)

    assert statuses(site, NANOS + NXS) == ["current", "failed", "held", "current", "current", "held"]
    assert "1 failed past the canaries, and rollout_max_failures is 0 [nano3]" in output
    assert "its canaries nx1 and nx2 both degraded" in output
