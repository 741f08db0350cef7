"""Devices that come and go, and one run that waits for them."""

import contextlib

from tests.site import tiny_model, wait_until
from tests.virtual_fleet import models


@contextlib.contextmanager
def until_done(site):
    run = site.command("rebuild", "--until-done", "--for", "5m")
    try:
        yield run
    finally:
        run.kill()


def test_each_gets_what_was_planned_when_it_appears_unless_the_file_has_changed(make_site):
    site = make_site(**dict.fromkeys("abc", "orin-nano-jp6.2"))
    site.declare(trt_engines_models=[tiny_model(version="v1")], rollout_busy_command="test -e /run/mission")
    site.on("b", "touch", "/run/mission")
    site.fleet.fault("a", "slow-build=2")
    with until_done(site) as run:
        site.await_line(run, "[a] canary")
        site.fleet.off("c")  # it was surveyed, and leaves before its turn
        site.await_line(run, "Waiting for b, c")
        site.declare(trt_engines_models=[tiny_model(version="v2", precision="fp16")])
        site.on("b", "rm", "/run/mission")
        site.await_line(run, "Waiting for c.")
        models.tiny(site.directory / "tiny.onnx", seed=1)
        site.fleet.on("c")
        output = site.finish(run, ok=False)

    assert "3 hosts: 2 current, 1 failed" in output and "source_changed (1): c" in output
    engines = [site.facts(host)["engines"]["tiny"] for host in "ab"]
    assert {(engine["version"], engine["precision"]) for engine in engines} == {("v1", "fp32")}
    assert len({site.facts(host)["history"][0]["run"] for host in "ab"}) == 1
    assert site.builds("c") == []


def test_a_canary_that_is_switched_off_does_not_end_it(make_site):
    site = make_site(a="orin-nano-jp6.2", b="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()], trt_engines_reconnect_timeout=2)
    site.fleet.fault("a", "slow-build=2")
    with until_done(site) as run:
        site.await_line(run, "[a] canary")
        site.fleet.off("a")
        site.await_line(run, "Waiting for a")
        site.fleet.on("a")
        output = site.finish(run)

    assert "2 hosts: 2 current" in output
    assert site.loads("a") and site.loads("b")


def test_nor_does_the_only_host_if_it_is_lost_in_the_operators_tasks(make_site):
    site = make_site(a="orin-nano-jp6.2")
    (site.directory / "drain.yml").write_text("- raw: touch /run/drained; test -e /opt/is-back || sleep 60")
    site.declare(trt_engines_models=[tiny_model()], rollout_before_tasks="drain.yml")
    with until_done(site) as run:
        wait_until(lambda: site.on("a", "find", "/run/drained", check=False))
        site.on("a", "touch", "/opt/is-back")
        site.fleet.off("a")
        site.await_line(run, "Waiting for a")
        site.fleet.on("a")
        assert "1 host: 1 current; 1 changed" in site.finish(run)
