from tests.site import wait_until


def test_a_canary_that_dies_mid_build_holds_its_class(site):
    output = site.run(ok=False)
    assert site.statuses() == {"dying": "failed", "working": "held", "idle": "held"}
    assert "failed, unreachable (1): dying" in output


def test_offline_and_busy_hosts_hold_nobody_and_the_users_tasks_run(site):
    seen = site.facts("dying")["last_seen"]
    note = "- ansible.builtin.shell: echo {} >> /opt/turns\n  become: true\n"
    (site.directory / "before.yml").write_text(note.format("before"))
    (site.directory / "after.yml").write_text(note.format("after {{ rollout_turn.status }}"))
    site.declare(
        rollout_busy_command="test -e /opt/mission", rollout_before_tasks="before.yml", rollout_after_tasks="after.yml"
    )
    site.on("working", "touch", "/opt/mission")

    site.run(ok=False)

    assert site.statuses() == {"dying": "offline", "working": "busy", "idle": "current"}
    assert site.facts("dying")["last_seen"] == seen
    assert site.on("idle", "cat", "/opt/turns").splitlines() == ["before", "after current"]


def test_a_mission_that_starts_during_the_build_stops_the_switch_and_the_next_run_picks_up(site):
    site.on("working", "rm", "/opt/mission")
    site.fleet.fault("working", "slow-build=2")
    run = site.start("rebuild_engines", "-l", "working")
    wait_until(lambda: site.builds("working"))
    site.on("working", "touch", "/opt/mission")
    site.finish(run, ok=False)
    assert site.facts("working")["status"] == "busy"

    site.on("working", "rm", "/opt/mission")
    assert "2 current, 1 offline" in site.run("rebuild_engines", "-e", "rollout_allow_offline=true")
    assert len(site.builds("working")) == 1
