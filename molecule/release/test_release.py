import collections
import datetime
import json
import re
import subprocess

from tests.site import BIN, tiny_model
from tests.virtual_fleet import models

ABSENT, RING = "south3", ["north1", "south1"]
PRESENT = ["north1", "north2", "north3", "south1", "south2"]
MOMENTS = []


def edgefleet(site, *arguments):
    command = [BIN / "edgefleet", *arguments]
    done = subprocess.run(command, cwd=site.directory, env=site.environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def declare(site, number, **variables):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    (site.directory / "labels.txt").write_text(f"v{number}")
    files = [{"src": "labels.txt", "publish": ["/opt/app/labels.txt"]}]
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}", files=files)], **variables)


def assert_running(site, ring, others):
    """By what the application would load, and by the facts. The moment is noted for the history."""
    expected = {host: ring if host in RING else others for host in PRESENT}
    assert {host: site.on(host, "cat", "/opt/app/labels.txt") for host in PRESENT} == expected
    assert {host: site.facts(host)["engines"]["tiny"]["version"] for host in PRESENT} == expected
    MOMENTS.append((datetime.datetime.now(datetime.UTC).isoformat(), expected))


def turns(output):
    found = collections.defaultdict(set)
    for host, wave in re.findall(r"(?m)^\[(\w+)\] (canary|wave \d+) \|", output):
        found[wave].add(host)
    return [sorted(hosts) for hosts in found.values()]


def builds(site):
    return [len(site.builds(host)) for host in PRESENT]


def test_v1_goes_everywhere_with_one_host_of_a_site_at_a_time(site):
    site.fleet.off(ABSENT)
    declare(site, 1)
    assert turns(edgefleet(site, "rebuild")) == [["north1"], ["north2", "south1"], ["north3", "south2"]]
    assert_running(site, "v1", "v1")


def test_v2_is_staged(site):
    declare(site, 2)
    assert "change (5): tiny v1 to v2" in edgefleet(site, "plan", "--stage")
    assert "6 hosts: 5 staged, 1 offline" in edgefleet(site, "rebuild", "--stage")
    assert_running(site, "v1", "v1")
    assert builds(site) == [2] * 5


def test_it_is_activated_on_a_third_and_rests_there(site):
    site.declare(rollout_stop_after="33%")
    assert "2 current, 3 waiting, 1 offline; 2 changed" in edgefleet(site, "activate")
    assert "2 current, 3 waiting, 1 offline; 0 changed" in edgefleet(site, "rebuild")
    assert "2 current, 3 waiting, 1 offline" in edgefleet(site, "audit")
    assert_running(site, "v2", "v1")


def test_it_is_promoted_with_no_build(site):
    site.declare(rollout_stop_after=None)
    edgefleet(site, "activate")
    assert_running(site, "v2", "v2")
    assert builds(site) == [2] * 5


def test_v3_goes_to_the_ring_and_is_rolled_back_there_alone(site):
    declare(site, 3, rollout_stop_after="33%")
    edgefleet(site, "rebuild")
    assert_running(site, "v3", "v2")
    assert "2 changed" in edgefleet(site, "rollback")
    assert_running(site, "v2", "v2")
    before = site.statuses()
    assert "0 changed" in edgefleet(site, "rollback")
    assert site.statuses() == before


def test_the_absent_device_returns_and_does_not_get_v3(site):
    site.fleet.on(ABSENT)
    site.declare(rollout_stop_after=None)
    assert "tiny v3 was rolled back on north1, so it is not shipped here" in edgefleet(site, "rebuild", "-l", ABSENT)
    assert "0 changed" in edgefleet(site, "rebuild")
    assert not site.builds(ABSENT)
    declare(site, 2)
    assert "6 current; 1 changed" in edgefleet(site, "rebuild")
    assert_running(site, "v2", "v2")


def test_the_history_is_right_for_each_step(site):
    assert len(MOMENTS) == 7
    for moment, expected in MOMENTS:
        periods = json.loads(edgefleet(site, "history", "--at", moment, "--json"))
        absent = "v2" if moment == MOMENTS[-1][0] else None
        assert [(each["host"], each["versions"].get("tiny")) for each in periods] == [
            *expected.items(),
            (ABSENT, absent),
        ]
    rows = [line.split("\t")[3:5] for line in edgefleet(site, "history", "-l", "north1").splitlines()[1:]]
    assert rows == [["tiny v1", "rebuild"], ["tiny v2", "activate"], ["tiny v3", "rebuild"], ["tiny v2", "rollback"]]
