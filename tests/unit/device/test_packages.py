"""Which TensorRT is taken, what it needs beside it, and what it takes away."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.apt import Change
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.dpkg import Package
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt import packages, prerequisites, support
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.versions import VersionSpec

OFFERS = [
    "8.5.2-1",
    "8.6.2.3-1",
    "10.3.0.30-1",
    "10.7.0.23-1",
    "10.16.2.10-1",
    "11.3.0.1-1",
    "11.4.1.6-1",
    "11.5.0.1-1",
]


@pytest.mark.parametrize(
    ("wish", "l4t", "offers", "taken"),
    [
        (None, "35.5.0", OFFERS, "8.5.2-1"),
        (None, "36.3.0", OFFERS, "8.6.2.3-1"),
        (None, "36.4.3", OFFERS, "10.3.0.30-1"),
        (None, "39.2.1", OFFERS, "10.16.2.10-1"),
        (None, "39.2.2", OFFERS, "11.4.1.6-1"),
        (None, "39.2.2", OFFERS[:5], "10.16.2.10-1"),
        (None, "41.0.0", OFFERS[-2:], "11.4.1.6-1"),
        ("10", "36.4.3", OFFERS[:4], "10.7.0.23-1"),
        (">=10", "39.2.1", OFFERS, "10.16.2.10-1"),
        ("11", "39.2.2", OFFERS, "11.4.1.6-1"),
        ("11.5", "39.2.2", [*OFFERS, "11.5.1.2-1"], "11.5.1.2-1"),
    ],
)
def test_the_release_that_is_taken(wish, l4t, offers, taken):
    assert support.choose(VersionSpec(wish), offers, l4t, None) == taken


@pytest.mark.parametrize(
    ("wish", "l4t", "offers", "told"),
    [
        ("11.5.0", "39.2.2", [], "does not support TensorRT 11.5.0 on any Jetson"),
        ("11.5", "39.2.2", OFFERS, "does not support TensorRT 11.5.0 on any Jetson"),
        ("11.3", "39.2.2", OFFERS, "does not support TensorRT 11.3 on any Jetson"),
        ("11.4", "36.4.3", OFFERS, "on L4T 36.4.3: it needs L4T 39.2.2 or later. .* own 10.3.0"),
        (None, "36.4.3", ["10.7.0.23-1"], r"no TensorRT 10.3.0 \(they have 10.7.0.23\)"),
        (None, "41.0.0", OFFERS, "not known which TensorRT belongs to L4T 41.0.0"),
        ("10.7", "36.4.3", OFFERS[:3], "set tensorrt_source"),
    ],
)
def test_a_release_that_is_refused(wish, l4t, offers, told):
    with pytest.raises(FleetError, match=told):
        support.choose(VersionSpec(wish), offers, l4t, None)


SIX_ZERO = {"libcudla-12-2": "12.2.140-1", "nvidia-l4t-dla-compiler": "36.3.0-1"}


@pytest.mark.parametrize(
    ("tensorrt", "l4t", "installed", "found_by_hand", "lacking"),
    [
        ("8.5.2", "35.5.0", {}, False, ["libcudla-11-4"]),
        ("8.6.2.3", "36.3.0", SIX_ZERO, False, []),
        ("10.3.0.30", "36.3.0", SIX_ZERO, True, ["libcudla-12-6", "nvidia-l4t-dla-compiler"]),
        ("10.3.0.30", "36.4.3", {}, False, ["libcudla-12-6", "nvidia-l4t-dla-compiler"]),
        ("10.3.0.30", "36.4.3", {}, True, []),
        ("10.16.2.10", "39.2.1", {}, False, []),
    ],
)
def test_what_tensorrt_lacks(monkeypatch, tensorrt, l4t, installed, found_by_hand, lacking):
    monkeypatch.setattr(prerequisites, "_resolved", lambda name: f"/opt/{name}" if found_by_hand else None)
    there = {name: Package(version, is_on_hold=False) for name, version in installed.items()}
    assert [each.package for each in prerequisites.lacking(there, tensorrt, l4t)] == lacking


@pytest.mark.parametrize(("relation", "removed"), [("=", ["nvidia-jetpack", "nvidia-tensorrt", "robot"]), (">=", [])])
def test_only_what_pins_tensorrt_is_expected_to_go(relation, removed):
    depends = {
        "nvidia-jetpack": "nvidia-cuda (= 6.2+b77), nvidia-tensorrt (= 6.2+b77)",
        "nvidia-cuda": "",
        "nvidia-tensorrt": f"tensorrt-libs ({relation} 10.3.0.30-1+cuda12.5)",
        "tensorrt-libs": "libnvinfer10 (= 10.3.0.30-1+cuda12.5)",
        "robot": "libc6, nvidia-jetpack",
        "viewer": "nvidia-jetpack | libnvinfer10",
    }
    assert packages.likely_removals(depends) == removed


def test_an_application_is_never_removed_with_the_metapackages():
    class Tool:
        def install(self, wanted, simulate):
            return [Change(name, "1", None) for name in ("nvidia-jetpack-dev", "libnvparsers8", "deepstream-7.1")]

    with pytest.raises(FleetError, match=r"apt would remove deepstream-7\.1,"):
        packages.simulate(Tool(), ["libnvinfer-bin"])
