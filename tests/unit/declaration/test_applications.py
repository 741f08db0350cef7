"""Declarations, held against what Ultralytics, DeepStream and Triton expect."""

import contextlib

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Placement
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._consumers import pbtxt
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import networks

YOLO = {"name": "m", "onnx": "yolo.onnx"}
HEADED = {"path": "/opt/m.engine", "format": "ultralytics"}


def test_the_header_holds_real_values_and_a_version_stays_text(project):
    networks.yolo(project.directory / "yolo.onnx")
    entry = {"Path": "/opt/m.engine", "format": "Ultralytics", "owner": 1000, "group": "video", "mode": "640"}
    declaration = project.declare({**YOLO, "publish": ["/opt/plain.engine", entry]})
    [model] = declaration.order.models
    assert model.metadata == {
        "author": "Ultralytics",
        "version": "8.3",
        "task": "pose",
        "stride": 32,
        "batch": 1,
        "imgsz": [8, 8],
        "names": {"0": "péon"},
        "kpt_shape": [17, 3],
        "end2end": False,
        "args": {"nms": False, "opset": None},
    }
    assert model.publish == ["/opt/plain.engine", "/opt/m.engine"]
    assert model.placements == {"/opt/m.engine": Placement("ultralytics", "1000", "video", 0o640)}
    assert declaration.warnings == []


@pytest.mark.parametrize(
    ("publish", "warns"), [([], True), (["/opt/m.engine"], True), ([{**HEADED, "format": "plain"}], False)]
)
def test_without_a_format_an_export_of_ultralytics_gets_a_warning(project, publish, warns):
    networks.yolo(project.directory / "yolo.onnx")
    assert ["format: ultralytics" in each for each in project.declare({**YOLO, "publish": publish}).warnings] == [
        True
    ] * warns
    assert project.declare({"name": "m", "onnx": "static.onnx", "publish": publish}).warnings == []


@pytest.mark.parametrize(
    ("metadata", "entry", "told"),
    [
        ({"imgsz": None}, {}, "metadata lacks imgsz"),
        ({"names": "__import__('os').getpid()"}, {}, "names that cannot be read"),
        ({"description": "x" * (1 << 20)}, {}, "limit of 512 KiB"),
        ({}, {"path": "/opt/model.plan"}, "must end in .engine"),
        ({}, {"path": None}, "needs path"),
        ({}, {"mode": 416}, 'Put it in quotes, as "0640"'),
        ({}, {"mode": "4755"}, "three octal digits"),
        ({}, {"owner": "robot:robot"}, "one name or number"),
    ],
    ids=range(8),
)
def test_a_copy_that_ultralytics_could_not_use_is_refused(project, metadata, entry, told):
    networks.yolo(project.directory / "yolo.onnx", **metadata)
    assert told in project.mistakes({**YOLO, "publish": [{**HEADED, **entry}]})


def with_config(project, name, text, engine, config=None, **options):
    project.graph("m.onnx", {"x": ["n", 3, "h", 16]})
    project.write(name, text.encode())
    shapes = {"x": {"min": "1x3x8x16", "opt": "2x3x8x16", "max": "4x3x32x16"}}
    files = [{"src": name, "publish": config, **options}]
    return {"name": "m", "onnx": "m.onnx", "shapes": shapes, "publish": engine, "files": files}


def verdict(project, model):
    try:
        project.declare(model)
    except FleetError as error:
        return error.message
    return "fits"


KEY_FILE = "[property]\ngie-unique-id=1\nmodel-engine-file=../models/m.engine\n"


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("pgie.txt", KEY_FILE + "batch-size=4\ninfer-dims=3;32;16;\n[class-attrs-all]\nbatch-size=9", "fits"),
        ("pgie.txt", "\ufeff# a%b\r\n" + KEY_FILE.replace("\n", " \r\n  ") + "batch-size = 5\r\n", "batch-size is 5"),
        ("pgie.txt", KEY_FILE + "#batch-size=9\ninfer-dims=3;64;16", "x takes [1..4, 3, 8..32, 16]"),
        ("pgie.txt", KEY_FILE + "infer-dims=16;3;8\nnetwork-input-order=1", "fits"),
        ("pgie.txt", KEY_FILE + "infer-dims=3;8", "must be C;H;W"),
        ("pgie.txt", KEY_FILE + "batch-size=many", "must be a number"),
        ("pgie.txt", KEY_FILE + "no value", "as a key file"),
        ("pgie.txt", KEY_FILE.replace("../models/", ""), "leads to /opt/app/configs/m.engine"),
        ("pgie.txt", KEY_FILE.replace("../models", "/var/lib/trt-engines/current"), "fits"),
        ("pgie.txt", "[property]\nonnx-file=m.onnx", "has no model-engine-file"),
        ("pgie.yml", "property:\n  model-engine-file: /opt/app/models/m.engine\n  infer-dims: 3;8;16", "fits"),
        ("pgie.yaml", "property:\n  model-engine-file: ../models/m.engine\n  batch-size: 8", "batch-size is 8"),
        ("pgie.yml", KEY_FILE, "as YAML"),
        ("analytics.txt", "[property]\nenable=1\nconfig-width=1920", "fits"),
    ],
    ids=range(14),
)
def test_an_nvinfer_config(project, name, text, told):
    model = with_config(project, name, text, "/opt/app/models/m.engine", f"/opt/app/configs/{name}")
    assert told in verdict(project, model)


def test_a_config_in_the_store_starts_there_and_the_check_can_be_left_out(project):
    assert verdict(project, with_config(project, "a.txt", KEY_FILE.replace("models/", ""), [])) == "fits"
    assert "check: false" in verdict(project, with_config(project, "a.txt", KEY_FILE, []))
    assert verdict(project, with_config(project, "a.txt", KEY_FILE, [], check=False)) == "fits"


INPUT = 'input [ {{ name: "x" data_type: TYPE_FP32 dims: {} }} ] # dims: [9]\n'.format


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("max_batch_size: 4\n" + INPUT([3, -1, 16]) + "instance_group [ { count: 1, kind: KIND_GPU } ]", "fits"),
        ("max_batch_size: 0\r\n" + INPUT([2, 3, 32, 16]) + "dynamic_batching { }", "fits"),
        ("max_batch_size: 4 input { name: 'x' dims: 384 reshape: { shape: [3, 8, 16] } }", "fits"),
        ("max_batch_size: 8\n" + INPUT([3, 8, 16]), "max_batch_size is 8"),
        ("max_batch_size: 8", "max_batch_size is 8"),
        ("max_batch_size: 4\n" + INPUT([4, 3, 8, 16]), "dims leaves out the first"),
        (INPUT([3, 8, 16]), "dims is the whole shape"),
        ("max_batch_size: 4\n" + INPUT([3, 64, 16]), "x takes [1..4, 3, 8..32, 16]"),
        ("max_batch_size: 4\n" + INPUT([3, 8, -1]), "x takes"),
        ('input { name: "images" }', "names the input 'images', but the ONNX has: x"),
        ('input { name: "x" is_shape_tensor: true }', "is_shape_tensor must be false"),
        ('instance_group [ { profile: ["1"] } ]', "not all are declared"),
        ('default_model_filename: "m.plan"', "looks for the engine at /srv/m/1/m.plan"),
        ('default_model_filename: "m" cc_model_filenames [{ key: "8.7" value: "model.plan" }]', "fits"),
        ("max_batch_size: four", "wrong kind"),
        ("input [ { name: 'x' ", "text format"),
    ],
    ids=range(16),
)
def test_a_triton_config(project, text, told):
    model = with_config(project, "config.pbtxt", text, "/srv/m/3/model.plan", "/srv/m/config.pbtxt")
    assert told in verdict(project, model)


@pytest.mark.parametrize(("dims", "told"), [([3, 8, 8], "fits"), ([3, 8, 9], "has [3, 8, 8]"), ([1, 3, 8, 8], "has")])
def test_the_outputs_of_a_triton_config(project, dims, told):
    networks.yolo(project.directory / "yolo.onnx")
    project.write("config.pbtxt", f'max_batch_size: 1 output {{ name: "output0" dims: {dims} }}'.encode())
    assert told in verdict(project, {**YOLO, "publish": "/srv/m/1/model.plan", "files": "config.pbtxt"})


@settings(derandomize=True, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"{}[]<>:,;\"'#\n ", "a", "1", '"b"'])).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with contextlib.suppress(FleetError):
        assert all(name.isidentifier() for name in pbtxt.parse(text))
