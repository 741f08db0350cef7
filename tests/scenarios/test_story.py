"""A staged release, a ring, a mistake and an absent robot, with the facts deleted before every step."""

import json
import shutil

from tests.site import tiny_model
from tests.virtual_fleet import models

SITES = {"north1": "north", "north2": "north", "south1": "south", "absent": "south"}


def test_the_story_needs_no_facts(make_site):
    site = make_site(**dict.fromkeys(SITES, "orin-nano-jp6.2"))
    site.declare(rollout_group_by="site", rollout_max_per_group=1, rollout_allow_offline=True)
    for host, name in SITES.items():
        site.declare(host, site=name)
    present = SITES.keys() - {"absent"}

    def declare(number, ring=None):
        onnx = models.tiny(site.directory / f"v{number}.onnx", seed=number).name
        site.declare(trt_engines_models=[tiny_model(onnx=onnx, version=f"v{number}")], rollout_stop_after=ring)

    def step(*arguments):
        shutil.rmtree(site.inventory / ".build_facts", ignore_errors=True)
        return site.edgefleet(*arguments)

    def engines():
        return {host: site.live(host) for host in present}

    def changed_since(earlier):
        return {host for host, engine in engines().items() if engine != earlier[host]}

    site.fleet.off("absent")
    declare(1)
    assert "3 current, 1 offline; 3 changed" in step("rebuild")
    first = engines()

    declare(2)
    assert "3 staged, 1 offline" in step("rebuild", "--stage")
    assert engines() == first

    declare(2, ring="50%")
    assert "2 current, 1 waiting, 1 offline; 2 changed" in step("activate")
    ring = changed_since(first)
    assert sorted(SITES[host] for host in ring) == ["north", "south"]
    assert "2 current, 1 waiting, 1 offline; 0 changed" in step("rebuild")
    assert changed_since(first) == ring

    declare(2)
    assert "3 current, 1 offline; 1 changed" in step("activate")
    assert changed_since(first) == present
    second = engines()

    declare(3, ring="50%")
    assert "2 current, 1 waiting, 1 offline; 2 changed" in step("rebuild")
    assert changed_since(second) == ring

    assert "; 2 changed" in step("rollback")
    assert engines() == second

    site.fleet.on("absent")
    output = step("rebuild")
    assert "live (4): tiny v2" in output and "; 1 changed" in output
    assert engines() == second and site.loads("absent")
    assert {host: len(site.builds(host)) for host in SITES} == {
        **dict.fromkeys(present, 2),
        **dict.fromkeys(ring, 3),
        "absent": 1,
    }

    ran = {host: [] for host in SITES}
    for period in json.loads(step("history", "--json")):
        ran[period["host"]].append(period["versions"]["tiny"])
    assert ran == {
        **{host: ["v1", "v2"] for host in present},
        **{host: ["v1", "v2", "v3", "v2"] for host in ring},
        "absent": ["v2"],
    }
    assert [(rollout["changes"], rollout["state"]) for rollout in json.loads(step("log", "--json"))] == [
        (["tiny v2 to v3"], "rejected"),
        (["tiny v1 to v2"], "stable"),
        (["tiny none to v1"], "stable"),
    ]
