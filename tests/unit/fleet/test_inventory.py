import json

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore, blank_facts

import edgefleet
from tests.site import Site

SOURCE = """\
plugin: edgefleet.jetson.build_facts
keyed_groups: [{key: trt_build_facts.device.jetpack, prefix: jetpack}]
compose: {engine_names: trt_build_facts.engines | list}
"""


def test_groups_and_variables_come_from_the_facts_and_bad_files_are_passed_over(tmp_path):
    site = Site(tmp_path)
    site.declare("good", own="{{ 2 + 2 }}")
    (site.inventory / "hosts").write_text("good\ndamaged\nnewer\nnew\n")
    (site.inventory / "zz-build_facts.yml").write_text(SOURCE)
    store = FactsStore(site.inventory / ".build_facts")
    facts = {
        **blank_facts(),
        "status": "stale",
        "device": {"module": "orin-nano-8gb", "jetpack": "6.2", "power_mode": "{{ 7*7 }}"},
        "tensorrt": {"builder": "trtexec", "version": "10.3.0.30"},
        "engines": {"xfeat": {"degraded": True}},
    }
    for host in ("good", "retired"):
        store.write(host, facts)
    (store.directory / "damaged.json").write_text("{")
    (store.directory / "newer.json").write_text(json.dumps({**facts, "format": 2}))

    listing = site.listing("--list")

    for group in ("trt_10_3", "jetson_orin_nano_8gb", "trt_stale", "trt_degraded", "jetpack_6_2"):
        assert listing[group]["hosts"] == ["good"]
    assert "retired" not in listing["_meta"]["hostvars"]
    assert "trt_build_facts" not in listing["_meta"]["hostvars"]["newer"]
    message = "{{ own }} {{ engine_names[0] }} {{ trt_build_facts.device.power_mode }}"
    assert "4 xfeat {{ 7*7 }}" in site.play([{"ansible.builtin.debug": {"msg": message}}], "-l", "good")


def test_facts_that_the_first_release_kept_beside_another_site_are_moved_once(tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "hosts").write_text(f"{name}-1\n")
        (tmp_path / name / "zz-build_facts.yml").write_text("plugin: edgefleet.jetson.build_facts\n")
    north, south = (FactsStore(tmp_path / name / ".build_facts") for name in ("north", "south"))
    for host in ("north-1", "south-1"):
        south.write(host, {**blank_facts(), "status": "stale"})

    listing = Site(tmp_path).listing("-i", tmp_path / "north", "-i", tmp_path / "south", "--host", "north-1")

    assert listing["trt_build_facts"]["status"] == "stale"
    assert (north.hosts(), south.hosts()) == (["north-1"], ["south-1"])

    south.write("north-1", {**blank_facts(), "status": "failed"})  # as if the first release had run again
    (row,) = edgefleet.Project(tmp_path, inventory=["north", "south"]).status(limit="north-1")
    assert row.condition == north.read("north-1")["status"] == "stale"


def test_the_command_can_limit_by_any_group_that_is_made_from_the_facts(tmp_path):
    (tmp_path / "hosts").write_text("a\nb\n")
    (tmp_path / "build_facts.yml").write_text(SOURCE + "groups: {switched: trt_build_facts.history | length > 0}")
    (tmp_path / "later.yml").write_text("plugin: constructed\ngroups: {weak: trt_build_facts.resets > 0}")
    store = FactsStore(tmp_path / ".build_facts")
    store.write("a", {**blank_facts(), "history": [{}]})
    store.write("b", {**blank_facts(), "history": [], "resets": 1})
    project = edgefleet.Project(tmp_path, inventory=["hosts", "build_facts.yml", "later.yml"])

    assert [row.name for row in project.status(limit="switched,trt_failed")] == ["a"]
    assert [row.name for row in project.status(limit="weak")] == ["b"]
