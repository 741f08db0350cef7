"""What a good declaration comes to."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import TensorSpec
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.versions import VersionSpec
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.skeleton import read_skeleton

from tests.unit.declaration.project import DYNAMIC, STATIC
from tests.unit.parsers.server import serving


def test_layers_lie_over_each_other(project):
    model = project.model(
        {**DYNAMIC, "workspace_mib": 1, "environment": {"B": 2}, "check": True, "dla_core": 0},
        trt_engines_defaults={
            "precision": "fp16",
            "workspace_mib": 9,
            "tf32": False,
            "environment": {"A": "1"},
            "check": {"max_relative_error": 0.01},
        },
        trt_engines_overrides={"m": {"workspace_mib": 2, "profiles": [{"x": "3x8"}], "dla_core": "false"}},
        trt_engines_host_overrides={"m": {"workspace_mib": 3, "tf32": None, "check": {"seed": 4}}},
    )
    profile = {"x": {"min": [3, 8], "opt": [3, 8], "max": [3, 8]}}
    assert model.settings.to_json() == {"precision": "fp16", "workspace_mib": 3, "profiles": [profile]}
    assert (model.environment, model.check.max_relative_error, model.check.seed) == ({"A": "1", "B": "2"}, 0.01, 4)


@pytest.mark.parametrize("shape", ["2x8", "2 X 8", "2\u00d78", [2, 8], ["2", "8"], "(2, 8)", {"Opt": "2x8"}])
def test_spellings_of_a_shape(project, shape):
    assert project.model({**DYNAMIC, "shapes": {"x": shape}}).settings.profiles[0]["x"]["max"] == [2, 8]


def test_shapes_that_restate_a_static_model_are_not_passed_on(project):
    assert project.model({**STATIC, "shapes": {"x": "1x8"}}).settings.profiles == []


def test_absent_and_only(project):
    declared = [{**STATIC, "name": 0}, {"name": "old", "state": "absent"}, {"name": "other", "onnx": "gone"}]
    order = project.declare(*declared, trt_engines_only=["0", "old"]).order
    assert ([model.name for model in order.models], order.absent, order.partial) == (["0"], ["old"], True)


def test_layer_precisions_from_a_file_and_by_wildcard(project):
    project.write("layers.txt", "# kept wide\r\n*:fp16,\r\n/y/Add: fp16 # too\r\n".encode("utf-16"))
    declared = {"precision": "fp16", "layer_precisions_file": "layers.txt", "layer_precisions": [{"*y/*": "fp32"}]}
    assert project.model({**STATIC, **declared}).settings.layer_precisions == {
        "/product/MatMul": "fp16",
        "/y/Add": "fp16",
    }
    del declared["layer_precisions_file"]
    assert project.model({**STATIC, **declared}).settings.layer_precisions == {"/y/Add": "fp32"}


def test_a_fallback_to_fp32_leaves_behind_what_fp32_lacks(project):
    declared = {"precision": "fp16", "dla_core": 0, "layer_precisions": "*:fp16", "fallbacks": {"precision": "fp32"}}
    assert [each.to_json() for each in project.model({**STATIC, **declared}).fallbacks] == [{}]


def test_a_model_from_a_server_is_fetched_once_and_not_sent(project):
    content = (project.directory / "static.onnx").read_bytes()
    with serving(content) as server:
        declared = {"name": "m", "url": server.url, "sha256": hashlib.sha256(content).hexdigest().upper()}
        assert not any(declared["sha256"].lower() in project.ship(declared).files for _ in range(2))
    assert len(server.requests) == 1


def test_weights_are_not_loaded(project):
    model = onnx.load(project.directory / "static.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1 << 20, np.float32), "large"))
    project.write("large.onnx", model.SerializeToString())
    assert len(read_skeleton(project.directory / "large.onnx")) < 1000
    assert project.model({**STATIC, "onnx": "large.onnx"}).inputs == [TensorSpec("x", "fp32", [1, 8], ["1", "8"])]


WARM_RUN = """
import sys
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile import preparation
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration import host
declaration = host.read_declaration({{"trt_engines_models": [{model}]}})
preparation.prepare(declaration, Installation("trtexec", "11.0", []))
print(sorted({{"onnx", "numpy", "onnxruntime"}} & set(sys.modules)))
"""


def test_a_warm_run_in_the_project_imports_no_large_library(project):
    model = {**DYNAMIC, "precision": "fp16", "check": True, "layer_precisions": {"*Add": "fp32"}}
    project.ship(model, version="11.0")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", WARM_RUN.format(model=model)]
    assert subprocess.check_output(command, cwd=project.directory, env=environment, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("wish", "held", "not_held"),
    [
        ("10.3", "10.3.0.30", "10.30.0"),
        ("10.1", "10.1.0", "10.16.2.10"),
        (10, "10.16.2", "11.0.0"),
        ("v10.3.x", "10.3.0", "10.4.0"),
        ("10.3.0.30", "10.3.0", "10.3.0.26"),
        ("8.5.2-1+cuda11.4", "8.5.2", "8.5.3"),
        (">=10.3, <11", "10.16.2.10", "11.0.0.114"),
        (">=10.3.0.30", "10.3.0", "10.3.0.26"),
        ("==10.3", "10.3.0.30", "10.4.0"),
        ("<=10.3", "10.3.0.30", "10.4.0"),
        (">10.3", "10.4.0", "10.3.0.30"),
        ("!=10.16", "10.13.3", "10.16.2.10"),
        ("~=10.3", "10.7.0", "11.0.0"),
    ],
)
def test_version_wish(wish, held, not_held):
    assert (VersionSpec(wish).matches(held), VersionSpec(wish).matches(not_held)) == (True, False)


@pytest.mark.parametrize("wish", [10.10, True, "latest", "10,3", "10.3-11", ",", ["10.3"]])
def test_what_is_no_version_wish(wish):
    with pytest.raises(FleetError, match="tensorrt_version is"):
        VersionSpec(wish)
