"""Devices that come and go, and one run that waits for them."""

import pytest

from tests.site import tiny_model
from tests.virtual_fleet import models


@pytest.fixture
def site(make_site):
    site = make_site(**dict.fromkeys("abc", "orin-nano-jp6.2"))
    site.declare(trt_engines_models=[tiny_model(version="v1")], rollout_busy_command="test -e /run/mission")
    site.fleet.off("c")
    return site


def test_each_gets_what_was_planned_when_it_appears(site):
    site.on("b", "touch", "/run/mission")
    run = site.command("rebuild", "--until-done", "--for", "5m")
    site.await_line(run, "Waiting for b, c")
    site.declare(trt_engines_models=[tiny_model(version="v2", precision="fp16")])
    site.fleet.on("c")
    site.await_line(run, "Waiting for b.")
    site.on("b", "rm", "/run/mission")

    output = site.finish(run)

    assert "3 hosts: 3 current; 3 changed" in output and "canary" not in output
    engines = [site.facts(host)["engines"]["tiny"] for host in "abc"]
    assert {(each["version"], each["precision"]) for each in engines} == {("v1", "fp32")}
    assert len({site.facts(host)["history"][0]["run"] for host in "abc"}) == 1


@pytest.mark.parametrize("what", ["failed canary", "staged ring", "changed file"])
def test_a_late_host_is_held_to_what_happened_before_it_came(site, what):
    if what == "failed canary":
        site.fleet.fault("a", "build-fails")
    site.declare(rollout_stop_after=2 if what == "staged ring" else None, trt_engines_stage=what == "staged ring")
    run = site.command("rebuild", "--until-done")
    site.await_line(run, "Waiting for c")
    if what == "changed file":
        models.tiny(site.directory / "tiny.onnx", seed=1)
    site.fleet.on("c")

    output = site.finish(run, ok=what == "staged ring")

    told = {
        "failed canary": "its canary a failed [b, c]",
        "staged ring": "2 staged, 1 waiting",
        "changed file": "has changed",
    }
    assert told[what] in output
    assert site.builds("c") == []


def test_one_that_leaves_before_its_turn_is_offline_and_the_time_limit_ends_the_run(site):
    site.fleet.fault("a", "slow-build=2")
    run = site.command("rebuild", "--until-done", "--for", "1s")
    site.await_line(run, "[a] canary")
    site.fleet.off("b")

    assert "3 hosts: 1 current, 2 offline" in site.finish(run, ok=False)
