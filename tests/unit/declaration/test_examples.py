"""The manual's declarations, the shipped inventory and the recipes of public projects."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.arguments import (
    BuildCommand,
    BuildFiles,
    ModelTraits,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import VARIABLES, named_overrides
from onnx import helper

from tests import manual, networks
from tests.unit.declaration.project import trtexec
from tests.unit.parsers.server import serving
from tests.unit.parsers.shared import each_row, needs_shared, table
from tests.virtual_fleet import models
from tests.virtual_fleet.onboard.trtexec.options import Options

ROOT = Path(__file__).parents[3]
# These two blocks are for Ansible, and no declarations.
BLOCKS = [block for block in manual.yaml_blocks(dict) if not re.search("plugin: |ansible_ssh_common_args", block)]
EXAMPLES = [*BLOCKS, (ROOT / "inventory/group_vars/orin_fleet.yml").read_text()]


@pytest.mark.parametrize("text", EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(project, text):
    models.backbone(project.directory / "models/xfeat/xfeat_backbone.onnx")
    models.quantized(project.directory / "models/yolo/yolo_qdq.onnx")
    for name in ("yolo", "older"):
        project.graph(f"models/yolo/{name}.onnx", {"images": [1, 3, 8, 8]})
    project.graph("models/peoplenet.onnx", {"input_1:0": ["n", 3, 544, 960]})
    project.graph("models/scorer.onnx", dict.fromkeys(("input1", "input2"), ("n", 160, 160, 6)))
    networks.yolo(project.directory / "models/yolo/pose.onnx")
    project.write(
        "models/pgie.txt", b"[property]\nmodel-engine-file=models/peoplenet.engine\nbatch-size=2\nnetwork-type=100"
    )
    project.write("models/config.pbtxt", b'max_batch_size: 252 input [{ name: "input1" }, { name: "input2" }]')
    networks.write(project.directory, "resized")
    (project.directory / "resized.onnx").rename(project.directory / "models/upscaler.onnx")
    project.arrays("models/yolo/frame.npz", **{"x" if "yolo_qdq" in text else "images": np.ones((1, 3, 8, 8))})
    project.write("models/yolo/calibration.cache", b"TRT-100300-EntropyCalibration2\nimages: 3c010204\n")
    project.graph("models/classifier.onnx", {"images": [1, 3, 8, 8]})
    for name in ("calibration.npz", "validation.npz", "validation/0/first.png"):
        project.write(f"data/{name}", b"read only when the model is scored")
    project.graph("models/detector.onnx", {"images": [1, 3, 8, 8]})
    project.write("models/labels.txt", b"person")
    project.write("jetpack.yml", b"[]")
    for name in ("ci", "operator"):
        project.write(f"keys/{name}.pub", b"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5")
    content = (project.directory / "static.onnx").read_bytes()
    with serving(content) as server:
        text = re.sub(r"url: https\S+", f"url: {server.url}", re.sub(r"{{ vault_\w+ }}", "secret", text))
        variables = yaml.safe_load(re.sub(r"sha256: \S+", f"sha256: {hashlib.sha256(content).hexdigest()}", text))
        declared = variables.pop("trt_engines_models", [{"name": "m", "onnx": "static.onnx"}])
        named = {name: variables.pop(name) for name in named_overrides(variables)}
        order = project.declare(*declared, **variables, trt_engines_named_overrides=named).order
    assert variables.keys() <= VARIABLES.keys()
    assert [model.name for model in order.models] == [each["name"] for each in declared]
    for model in order.models:
        for version in ("8.6.2", "10.3.0"):
            assert trtexec(version).describe(model, model.settings)[1] == []


def span(low, best, high):
    return {"min": low, "opt": best, "max": high}


FP16 = {"precision": "fp16"}
RECIPES = {
    "xfeat": {**FP16, "shapes": {"image": span("1x3x240x320", "1x3x640x640", "1x3x1088x1920")}, "workspace_mib": 2048},
    "depth_anything_v2": {**FP16, "workspace_mib": 2048, "layer_precisions": {"*norm*": "fp32", "*head*": "fp32"}},
    "peoplenet": {**FP16, "shapes": {"input_1:0": {"min": "1x3x544x960", "opt": "2x3x544x960"}}},
    "ess": {**FP16, "plugins": ["plugin.so"]},
    "foundationpose_score": {
        "shapes": {name: {"opt": "1x160x160x6", "max": "252x160x160x6"} for name in ("input1", "input2")}
    },
    "nanosam_decoder": {
        "shapes": {"point_coords": span("1x1x2", "1x1x2", "1x10x2"), "point_labels": span("1x1", "1x1", "1x10")}
    },
    "rtdetr_paddle": {**FP16, "workspace_mib": 4096, "shapes": {"image": "1x3x640x640"}},
    "yolov7_qat": {"precision": "int8", "workspace_mib": 1024, "profiling_verbosity": "detailed"},
    "bevfusion_camera_backbone": {
        "precision": "int8",
        "allow_fp16": True,
        "input_formats": "fp16:chw",
        "output_formats": "fp16:chw",
        "workspace_mib": 2048,
        "profiling_verbosity": "detailed",
    },
    "lighterglue": {},
    "yolo26n_qdq": {"precision": "model", "optimization_level": 0, "max_aux_streams": 0, "workspace_mib": 1024},
    "remdet_15w": {**FP16, "tf32": False, "workspace_mib": 4096},
}
# One makes a cuDLA loadable, and the other has made-up INT8 scales.
NOT_DEPLOYABLE = ("yolov5_dla_standalone", "dla_gpu_fallback")
SAME_VALUE = ("--inputIOFormats", "--outputIOFormats", "--profilingVerbosity", "--precisionConstraints")
SAME_VALUE += ("--builderOptimizationLevel", "--maxAuxStreams", "--noTF32", "--stronglyTyped")


def meaning(read):
    values = {flag: read.get(flag) for flag in SAME_VALUE if flag in read}
    return read.precisions, read.profiles, read.pools, "--staticPlugins" in read, values


@each_row("reference/recipes.tsv", *RECIPES)
def test_recipe(project, row):
    declared, release = RECIPES[row["name"]], (10, 3) if row["trt_version"].startswith("10") else (8, 6)
    theirs = Options(json.loads(row["argv_json"]), release)
    inputs = {name: ["n"] * len(shape) for name, shape in theirs.shapes.items()} or {"norm": [1], "head": [1]}
    operator = "QuantizeLinear" if declared.get("precision") == "int8" else "Relu"
    project.graph("m.onnx", inputs, [helper.make_node(operator, [x], [f"{x}_out"], f"/{x}/op") for x in inputs])
    project.write("plugin.so", b"\x7fELF")
    model = project.model({"name": "m", "onnx": "m.onnx", **declared})
    files = BuildFiles("m.onnx", "m.engine", plugins=declared.get("plugins", []))
    ours = Options(
        BuildCommand(
            model.settings,
            "{}.{}".format(*release),
            files,
            ModelTraits(model.quantized, *([each.type for each in side] for side in (model.inputs, model.outputs))),
        ).arguments,
        release,
    )
    assert meaning(ours) == meaning(theirs)
    assert ours.layer_precisions == {f"/{name.strip('*')}/op": kind for name, kind in theirs.layer_precisions.items()}


@needs_shared
def test_no_deployable_recipe_is_left_out():
    assert {row["name"] for row in table("reference/recipes.tsv")} == {*RECIPES, *NOT_DEPLOYABLE}
