"""Advice that can be followed."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.validation import buildable_with
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.values import nearest

from tests.unit.declaration.project import DYNAMIC, STATIC


@pytest.mark.parametrize("option", [{"extra_args": "--best"}, {"precision": "Best"}])
def test_best_is_told_what_stands_for_it(project, option):
    assert "precision: int8 and allow_fp16: true" in project.mistakes({**STATIC, **option})


def test_a_number_is_blamed_on_no_file_format_and_its_cure_works(project):
    told = project.mistakes(STATIC, tensorrt_version=10.3)
    assert "YAML" not in told and "INI inventory, write v10.3" in told
    assert project.declare(STATIC, tensorrt_version="v10.3").tensorrt_version == "10.3"


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("presicion", "precision"),
        ("Shape", "shapes"),
        ("calibration", "calibration_cache"),
        ("batch", None),
        ("stage_x", None),
        ("fp16", None),
    ],
)
def test_only_a_near_name_is_offered(word, meant):
    known = ["precision", "shapes", "calibration_cache", "path", "state", "allow_fp16"]
    assert nearest(word, known).startswith(f"Did you mean {meant}?" if meant else "There are")


PROFILES = {"name": "m", "onnx": "dynamic.onnx", "profiles": [DYNAMIC["shapes"]] * 2}


@pytest.mark.parametrize("version", ["8.5", "8", "<10", "8.6.1.6"])
def test_what_no_declared_tensorrt_can_do_is_a_mistake(project, version):
    with pytest.raises(FleetError, match="profiles"):
        buildable_with(project.declare(PROFILES, tensorrt_version=version))


@pytest.mark.parametrize(
    ("model", "version", "warned"),
    [
        (PROFILES, "10.3", ""),
        (PROFILES, ">=8.5,<11", "also allows 8.6.2"),
        (PROFILES, None, "is unset"),
        ({**STATIC, "optimization_level": 5}, "8.5", "optimization_level"),
        (STATIC, "11.5.0", "NVIDIA does not support"),
    ],
)
def test_what_only_some_cannot_do_is_a_warning(project, model, version, warned):
    _, warnings = buildable_with(project.declare(model, tensorrt_version=version))
    assert [warned in each for each in warnings] == [True] * bool(warned)
