import datetime
import json
import re

from tests.site import STORE, tiny_model
from tests.virtual_fleet import models

MOMENTS = []


def declare(site, number):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    (site.directory / "labels.txt").write_text(f"v{number}")
    files = [{"src": "labels.txt", "publish": ["/opt/app/labels.txt"]}]
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}", files=files)])


def assert_running(site, *versions):
    """By what the application would load, and by the facts. The moment is noted for the history."""
    expected = dict(zip(site.fleet.names, versions, strict=True))
    assert {host: site.on(host, "cat", "/opt/app/labels.txt") for host in expected} == expected
    assert {host: site.facts(host)["engines"]["tiny"]["version"] for host in expected} == expected
    MOMENTS.append((datetime.datetime.now(datetime.UTC).isoformat(), expected))


def test_v1_goes_to_one_host_of_the_site_at_a_time_and_no_wave_nests_in_another(site):
    declare(site, 1)
    output = site.run("rebuild_engines", "-e", "rollout_max_per_group=1")
    turns = dict(re.findall(r"(?m)^\[(\w+)\] (canary|wave \d+) \|", output))
    assert turns == {"north1": "canary", "north2": "wave 1", "north3": "wave 2"}
    assert len(re.findall(r"included: \S+/waves.yml", output)) == 1  # Ansible can nest only so many
    assert_running(site, "v1", "v1", "v1")


def test_v2_is_staged(site):
    declare(site, 2)
    assert "3 hosts: 3 staged" in site.edgefleet("rebuild", "--stage")
    assert_running(site, "v1", "v1", "v1")


def test_it_is_activated_on_the_ring_with_no_build_and_the_application_loads_it(site):
    site.declare(rollout_stop_after=1)
    assert "1 current, 2 waiting; 1 changed" in site.edgefleet("activate")
    assert_running(site, "v2", "v1", "v1")
    assert [len(site.builds(host)) for host in site.fleet.names] == [2, 2, 2]
    assert site.on("north1", "tail", "-1", "/var/log/app-starts") == site.on("north1", "readlink", f"{STORE}/current")


def test_it_is_rolled_back_there_alone(site):
    assert "1 changed" in site.edgefleet("rollback")
    assert_running(site, "v1", "v1", "v1")


def test_the_history_is_right_for_each_step(site):
    assert len(MOMENTS) == 4
    for moment, expected in MOMENTS:
        periods = json.loads(site.edgefleet("history", "--at", moment, "--json"))
        assert {period["host"]: period["versions"]["tiny"] for period in periods} == expected
    rows = [line.split("\t")[3:5] for line in site.edgefleet("history", "-l", "north1").splitlines()[1:]]
    assert rows == [["tiny v1", "rebuild"], ["tiny v2", "activate"], ["tiny v1", "rollback"]]
