"""Hosts that die, are off or are busy when their turn comes."""

import yaml

from tests.site import tiny_model, wait_until


def test_a_dead_canary_holds_its_class_and_an_absent_or_busy_host_holds_nobody(make_site):
    site = make_site(**dict.fromkeys(("dying", "working", "idle"), "orin-nx-jp6.2"))
    site.declare(trt_engines_models=[tiny_model()], trt_engines_reconnect_timeout=1)
    site.fleet.fault("dying", "dies-in-build")

    assert "failed, unreachable (1): dying" in site.run(ok=False)
    assert site.statuses() == {"dying": "failed", "working": "held", "idle": "held"}

    seen = site.facts("dying")["last_seen"]
    for when, note in (("before", "before"), ("after", "after {{ rollout_turn.status }}")):
        tasks = [{"ansible.builtin.shell": f"echo {note} >> /opt/turns"}]
        (site.directory / f"{when}.yml").write_text(yaml.safe_dump(tasks))
        site.declare("idle", **{f"rollout_{when}_tasks": f"{when}.yml"})
    site.declare(rollout_busy_command="test -e /opt/mission")
    site.fleet.fault("working", "slow-build=2")
    run = site.start()
    wait_until(lambda: site.builds("working"))
    site.on("working", "touch", "/opt/mission")  # so it must not switch
    site.finish(run, ok=False)

    assert site.statuses() == {"dying": "offline", "working": "busy", "idle": "current"}
    assert site.facts("dying")["last_seen"] == seen
    assert site.on("idle", "cat", "/opt/turns").splitlines() == ["before", "after current"]

    site.declare(rollout_allow_offline=True)
    assert "1 current, 1 busy, 1 offline; 0 changed" in site.run()
    site.on("working", "rm", "/opt/mission")
    assert "2 current, 1 offline; 1 changed" in site.run()
    assert len(site.builds("working")) == 1
