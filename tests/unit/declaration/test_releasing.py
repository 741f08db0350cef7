"""Versions, companions and overrides, as people type them."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import declared_parts
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import misspellings

from tests.unit.declaration.project import STATIC


def named(**overrides):
    return {
        "trt_engines_named_overrides": {
            f"trt_engines_overrides_{name}": {"m": each} for name, each in overrides.items()
        }
    }


@pytest.mark.parametrize(("given", "version"), [("2026.10", "2026.10"), (7, "7"), (" v2 (hotfix) ", "v2 (hotfix)")])
def test_a_version_is_text(project, given, version):
    assert project.model({**STATIC, "version": given}).version == version


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"version": 2026.10}, "Put it in quotes"),
        ({"version": "x" * 65}, "up to 64 characters"),
        ({"files": ["missing.txt"]}, "there is no file"),
        ({"files": [{"publish": "/a"}]}, "needs src"),
        ({"files": ["labels.txt", "other/labels.txt"]}, "2 are named labels.txt"),
        ({"files": ["m.engine"]}, "is a TensorRT engine"),
        ({"files": [f"{number}" for number in range(101)]}, "the limit is 100"),
        ({"files": {"src": "labels.txt", "publish": "/opt/a"}, "publish": "/opt/a"}, "/opt/a is given twice"),
    ],
)
def test_mistakes(project, options, told):
    project.write("labels.txt", b"cat")
    assert told in project.mistakes({**STATIC, **options})


def test_a_companion_is_sent_and_is_no_part_of_the_key(project):
    project.write("labels.txt", b"cat")
    shipment = project.ship({**STATIC, "version": "2", "files": "labels.txt"})
    (model,) = shipment.order.models
    assert shipment.files[model.companions[0].sha256].read_bytes() == b"cat"
    assert declared_parts(model) == declared_parts(project.model(STATIC))


def test_the_overrides_of_a_site_and_of_a_hardware_group_are_both_kept(project):
    site = {"onnx": "dynamic.onnx", "shapes": {"x": "1x8"}, "check": {"seed": 1}, "precision": "FP16"}
    hardware = {"workspace_mib": 64, "check": {"max_latency_ms": 5}, "precision": "fp16"}
    model = project.model({**STATIC, "version": "2"}, **named(site=site, hardware=hardware))
    assert (model.settings.workspace_mib, model.check.seed, model.check.max_latency_ms) == (64, 1, 5)
    assert model.version == model.onnx[:12] != project.model(STATIC).version


@pytest.mark.parametrize(
    ("one", "other", "option"),
    [
        ({"precision": "fp16"}, {"precision": "fp32"}, "precision"),
        ({"check": {"seed": 1}}, {"check": False}, "check"),
        ({"environment": {"KEY": "s3cret"}}, {"environment": {"KEY": "other"}}, "environment.KEY"),
        ({"onnx": "static.onnx"}, {"url": "http://127.0.0.1:9/m.onnx"}, "url"),
    ],
)
def test_two_that_disagree_are_a_mistake(project, one, other, option):
    told = project.mistakes(STATIC, trt_engines_overrides={"m": one}, **named(site=other))
    assert f"m: trt_engines_overrides and trt_engines_overrides_site disagree on {option}." in told
    assert "s3cret" not in told


def test_a_suffix_is_no_misspelling_but_a_wrong_prefix_is():
    assert misspellings({"trt_engines_overrides_a": {}, "trt_engines_override_north": {}}) == [
        "trt_engines_override_north is not a variable of this collection. Did you mean trt_engines_overrides_north?"
    ]


@pytest.mark.parametrize(
    "wrong",
    [
        {"rollout_stop_after": 0.1},
        {"rollout_stop_after": "some"},
        {"rollout_max_per_group": 1},
        {"trt_engines_rollback_to": {"m": 1.10}},
        {"trt_engines_rollback_to": ["m"]},
    ],
)
def test_a_control_that_makes_no_sense_is_refused(project, wrong):
    assert next(iter(wrong)) in project.mistakes(**wrong)
