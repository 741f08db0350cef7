"""Declarations, held against what Ultralytics, DeepStream and Triton expect."""

import contextlib

import pytest
import yaml
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Placement
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.planning import require_buildable
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.validation import buildable_with
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._consumers import key_file, pbtxt
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from tests import networks
from tests.unit.parsers.shared import SHARED, each_row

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


KEY_FILE = "[property]\ngie-unique-id=1\nnetwork-type=100\nmodel-engine-file=../models/m.engine\n"
YAML = "property:\n  network-type: 1\n  model-engine-file: /opt/app/models/m.engine\n"
DETECTOR = KEY_FILE.replace("network-type=100\n", "")


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("pgie.txt", KEY_FILE + "batch-size=4\ninfer-dims=3;32;16;\n[class-attrs-all]\nbatch-size=9", "fits"),
        ("pgie.txt", "\ufeff# a%b\r\n" + KEY_FILE.replace("\n", " \r\n  ") + "batch-size = 5\r\n", "batch-size is 5"),
        ("pgie.txt", KEY_FILE + "#batch-size=9\ninfer-dims=3;64;16", "x takes [1..4, 3, 8..32, 16]"),
        ("pgie.txt", KEY_FILE + "infer-dims=16;3;8\nnetwork-input-order=1\ninput-tensor-from-meta=1", "fits"),
        ("pgie.txt", KEY_FILE + "network-input-order=1", "sees 16 channels in x [1..4, 3, 8..32, 16]"),
        ("pgie.txt", KEY_FILE + "model-color-format=2", "Set model-color-format=0"),
        ("pgie.txt", KEY_FILE + "batch-size=4 # four; no more\ninfer-dims=3;32;16 # c", "fits"),
        ("pgie.txt", KEY_FILE + "batch-size=4#four", "must be a number"),
        ("pgie.txt", KEY_FILE + "infer-dims=3;32;16; ", "nothing after a last semicolon"),
        ("pgie.txt", KEY_FILE + "infer-dims=3;32;16; # c", "nothing after a last semicolon"),
        ("pgie.txt", KEY_FILE.replace("=..", "=  ..").replace("\n", "\r\n"), "fits"),
        ("pgie.txt", KEY_FILE.replace(".engine", ".engine "), "blanks or a comment after a path"),
        ("pgie.txt", KEY_FILE.replace(".engine", ".engine # ours"), "blanks or a comment after a path"),
        ("pgie.txt", DETECTOR, "Give parse-bbox-func-name"),
        ("pgie.txt", DETECTOR + "parse-bbox-func-name=Parse", "and custom-lib-path"),
        ("pgie.txt", DETECTOR + "parse-bbox-func-name=Parse\ncustom-lib-path=a.so", "fits"),
        ("pgie.txt", DETECTOR + "is-classifier=1", "fits"),
        ("pgie.txt", DETECTOR + "network-type=3", "Give parse-bbox-instance-mask-func-name"),
        ("pgie.yml", f"%YAML:1.0\n{YAML}  batch-size: 4 # four", "fits"),
        ("pgie.txt", KEY_FILE + "infer-dims=3;8", "must be C;H;W"),
        ("pgie.txt", KEY_FILE + "batch-size=many", "must be a number"),
        ("pgie.txt", KEY_FILE + "no value", "as a key file"),
        ("pgie.txt", KEY_FILE.replace("../models/", ""), "leads to /opt/app/configs/m.engine"),
        ("pgie.txt", KEY_FILE.replace("../models", "/var/lib/trt-engines/current"), "fits"),
        ("pgie.txt", "[property]\nonnx-file=m.onnx", "has no model-engine-file"),
        ("pgie.yml", YAML + "  infer-dims: 3;8;16", "fits"),
        ("pgie.yaml", "property:\n  model-engine-file: ../models/m.engine\n  batch-size: 8", "batch-size is 8"),
        ("pgie.yml", KEY_FILE, "as YAML"),
        ("analytics.txt", "[property]\nenable=1\nconfig-width=1920", "fits"),
    ],
    ids=range(29),
)
def test_an_nvinfer_config(project, name, text, told):
    model = with_config(project, name, text, "/opt/app/models/m.engine", f"/opt/app/configs/{name}")
    assert told in verdict(project, model)


@pytest.mark.parametrize(
    ("inputs", "outputs", "lines", "told"),
    [
        ([1, 8, 8, 3], ["y"], "network-type=1", "Set network-input-order=1"),
        ([1, 8, 8, 3], ["y"], "network-type=1\nnetwork-input-order=1", "fits"),
        ([1, 1, 8, 8], ["y"], "network-type=1", "Set model-color-format=2"),
        ([1, 1, 8, 8], ["y"], "network-type=1\nmodel-color-format=2", "fits"),
        ([1, 3, 8, 8], ["output_cov/Sigmoid", "output_bbox/BiasAdd"], "", "fits"),
    ],
)
def test_nvinfer_through_deepstreams_own_link(project, inputs, outputs, lines, told):
    project.graph("m.onnx", {"x": inputs}, [helper.make_node("Relu", ["x"], [name]) for name in outputs])
    project.write(
        "a.txt", f"[property]\nmodel-engine-file=/opt/nvidia/deepstream/deepstream/m.engine\n{lines}".encode()
    )
    model = {"name": "m", "onnx": "m.onnx", "publish": "/opt/nvidia/deepstream/deepstream-7.1/m.engine"}
    assert told in verdict(project, {**model, "files": "a.txt"})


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
        (INPUT([3, 8, 16]), "fits"),
        (INPUT([8, 16]), "Without batching it has all"),
        ('max_batch_size: 4 input { name: "x" }', "fits"),
        ('platform: "onnxruntime_onnx"', "platform is 'onnxruntime_onnx'"),
        ('platform: "tensorrt_plan" backend: "python"', "backend is 'python'"),
        ('default_model_filename: "m.plan"', "Add platform"),
        ("max_batch_size: 4\n" + INPUT([3, 64, 16]), "x takes [1..4, 3, 8..32, 16]"),
        ("max_batch_size: 4\n" + INPUT([-1, 8, -1]), "fits"),
        ('input { name: "images" }', "names the input 'images', but the ONNX has: x"),
        ('input { name: "x" is_shape_tensor: true }', "is_shape_tensor must be false"),
        ('instance_group [ { profile: ["1"] } ]', "not all are declared"),
        ('default_model_filename: "m.plan"', "looks for the engine at /srv/m/1/m.plan"),
        ('backend: "tensorrt" default_model_filename: "m" cc_model_filenames [{ value: "model.plan" }]', "fits"),
        ("max_batch_size: four", "wrong kind"),
        ("input [ { name: 'x' ", "text format"),
    ],
    ids=range(21),
)
def test_a_triton_config(project, text, told):
    model = with_config(project, "config.pbtxt", text, "/srv/m/3/model.plan", "/srv/m/config.pbtxt")
    assert told in verdict(project, model)


@pytest.mark.parametrize(("dims", "told"), [([3, 8, 8], "fits"), ([3, 8, 9], "has [3, 8, 8]"), ([1, 3, 8, 8], "has")])
def test_the_outputs_of_a_triton_config(project, dims, told):
    networks.yolo(project.directory / "yolo.onnx")
    project.write("config.pbtxt", f'max_batch_size: 1 output {{ name: "output0" dims: {dims} }}'.encode())
    assert told in verdict(project, {**YOLO, "publish": "/srv/m/1/model.plan", "files": "config.pbtxt"})


def test_entries_of_a_triton_config_must_agree_on_batching_and_name_all_inputs(project):
    project.graph("m.onnx", {"a": [1, 4], "b": [1, 4]})
    model = {"name": "m", "onnx": "m.onnx", "publish": "/srv/m/1/model.plan", "files": "config.pbtxt"}
    project.write("config.pbtxt", b'input [{ name: "a" dims: [4] }, { name: "b" dims: [1, 4] }]')
    assert "dims leaves out the first" in verdict(project, model)
    project.write("config.pbtxt", b'input [{ name: "a" dims: [4] }]')
    assert "but not b" in verdict(project, model)


@pytest.mark.parametrize(
    ("kind", "fits", "refuses"),
    [("INT32", "8.6.2", "10.3.0"), ("INT64", "10.3.0", "8.5.2"), ("INT32", "8.5.2", "11.4.1")],
)
def test_tritons_data_type_is_held_against_the_tensorrt_that_is_to_build(project, kind, fits, refuses):
    entries = [f'input {{ name: "{name}" data_type: TYPE_{kind} }}' for name in ("ids", "types", "mask")]
    project.write("config.pbtxt", "".join(entries).encode())
    model = networks.write(project.directory, "tokens", publish="/srv/m/1/model.plan", files="config.pbtxt")
    order = project.declare(model).order
    require_buildable(order, Installation("trtexec", fits, []), ())
    with pytest.raises(FleetError, match=f"data_type of ids is TYPE_{kind}, but with TensorRT {refuses}"):
        require_buildable(order, Installation("trtexec", refuses, []), ())


@pytest.mark.parametrize(
    ("size", "least", "most", "task", "entry", "told"),
    [
        ("h", "1x3x640x640", "4x3x640x640", "detect", {}, "a 16:9 frame as 384x640"),
        (640, "1x3x640x640", "4x3x640x640", "detect", {}, "rect: false"),
        ("h", "1x3x384x640", "1x3x640x640", "pose", {}, "an upright frame as 640x384"),
        ("h", "1x3x32x32", "1x3x480x640", "detect", {"rect": False}, "a full frame as 640x640"),
        ("h", "1x3x384x384", "4x3x640x640", "detect", {}, "fits"),
        ("h", "1x3x640x640", "1x3x640x640", "detect", {}, "fits"),
        (640, "1x3x640x640", "4x3x640x640", "detect", {"rect": "no"}, "fits"),
        (640, "1x3x640x640", "4x3x640x640", "classify", {}, "fits"),
    ],
)
def test_a_dynamic_engine_must_take_the_frames_that_ultralytics_feeds(project, size, least, most, task, entry, told):
    networks.yolo(project.directory / "yolo.onnx", shape=["n", 3, size, size], imgsz="[640, 640]", task=task)
    shapes = {"images": {"min": least, "opt": most, "max": most}}
    assert told in verdict(project, {**YOLO, "shapes": shapes, "publish": [{**HEADED, **entry}]})


@each_row("cases/open/configs/index.tsv")
def test_reported_configs(project, row):
    folder = (SHARED / "cases/open/configs" / row["file"]).parent
    variables = yaml.safe_load((folder / "case.yml").read_text())
    try:
        buildable_with(project.declare(**variables, trt_engines_project_dir=str(folder)))
        told = "valid"
    except FleetError as error:
        told = f"refused: {error.message}"
    assert all(word in told for word in row["right"].split("|")[0].split(":")), told


@settings(derandomize=True, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"[]=#;\n\r ", "a", "1", "[property]\n"])).map("".join))
def test_any_key_file_is_parsed_or_refused(text):
    with contextlib.suppress(ValueError):
        for group in key_file.parse(text).values():
            assert all(key == key.strip() and value == value.lstrip() for key, value in group.items())


@settings(derandomize=True, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"{}[]<>:,;\"'#\n ", "a", "1", '"b"'])).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with contextlib.suppress(FleetError):
        assert all(name.isidentifier() for name in pbtxt.parse(text))
