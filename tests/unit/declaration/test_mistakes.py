"""What is wrong in a declaration is told on the controller, all at once and with its fix."""

import contextlib
import json
import re

import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Order
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.planning import require_dla
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration import options
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.findings import Graph
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.graph import describe_graph
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.unit.declaration.project import DYNAMIC, STATIC
from tests.unit.fleet.surveys import board
from tests.virtual_fleet import models

# Changes to a good static model, and what must be told of them.
MISTAKES = [
    ({"precison": "fp16"}, r"no option 'precison'. Did you mean precision\?"),
    ({"precision": "half"}, "must be one of fp32, fp16"),
    ({"workspace_mib": "2G"}, "with no unit"),
    ({"onnx": "gone.onnx"}, "no file .*gone.onnx. Correct the path. A relative path starts"),
    ({"onnx": None}, "give either onnx"),
    ({"onnx": "pointer.onnx"}, "git lfs pull"),
    ({"onnx": "half.onnx"}, "truncated.*Copy or export it again"),
    ({"onnx": "m.engine"}, "is a TensorRT engine.*Give the ONNX"),
    ({"onnx": "renamed.onnx"}, "is a TensorRT engine"),
    ({"onnx": "lost/m.onnx"}, "m.onnx.data is missing. Put it beside"),
    ({"onnx": "short/m.onnx"}, "m.onnx.data is truncated"),
    ({"onnx": "outside/m.onnx"}, "lies outside the folder.*Save it beside"),
    ({"onnx": "dynamic.onnx"}, r"x \[batch, 8\] is dynamic. Add shapes"),
    ({"sha256": "0" * 64}, "has sha256 .* Correct one"),
    ({"shapes": {"image": "1x8"}}, r'names input "image", but static.onnx has: x \[1, 8\]'),
    ({"shapes": {"x": "1x8x8"}}, r"3 dimensions, but static.onnx has: x \[1, 8\]"),
    ({"shapes": {"x": "1x9"}}, "1x9, against a fixed dimension.*Correct it"),
    ({"shapes": {"x": {"min": "2x8", "opt": "1x8"}}}, "min <= opt <= max"),
    ({"shapes": {"x": "-1x8"}}, "is no shape. Write"),
    ({"precision": "int8"}, "needs Q/DQ nodes in the ONNX or a calibration_cache"),
    ({"fallbacks": [{}, {"precision": "int8"}]}, "fallback 2: precision int8 needs"),
    ({"dla_core": 0}, "DLA has no FP32"),
    ({"layer_precisions": {"/y/Ad": "fp32"}}, r"Did you mean /y/Add\?"),
    ({"layer_precisions": {"/y/Add": "fp16"}}, "does not enable. Set precision: fp16"),
    ({"layer_precisions": "/y/Add:fp32,/y/Add:int32"}, "as fp32 and as int32"),
    ({"input_formats": "chw,chw"}, "2 entries for 1 tensors"),
    ({"extra_args": ["--fp16"]}, "Use the option precision"),
    ({"check": {"outputs": ["z"]}}, "no output 'z'"),
    ({"check": {"inputs": "half.onnx"}}, "not an .npz"),
    ({"check": {"inputs": "wide.npz"}}, "x is 1x9, but the ONNX takes"),
    ({"publish": ["app/m.engine"]}, "must be an absolute path"),
    ({"publish": ["/var/lib/trt-engines/m"]}, "lies in trt_engines_root"),
    ({"url_headers": {"Token": "a\n"}}, "holds a line break"),
]


def test_every_mistake_is_told_in_one_run(project):
    directory = project.directory
    project.write("pointer.onnx", b"version https://git-lfs.example/spec/v1\noid sha256:00\nsize 1\n")
    project.write("half.onnx", (directory / "static.onnx").read_bytes()[:150])
    project.write("renamed.onnx", b"ftrt" + bytes(60))
    project.arrays("wide.npz", x=[[0.0] * 9])
    for folder in ("lost", "short", "outside"):
        models.tiny(directory / folder / "m.onnx", static=True, external_data=True)
    (directory / "lost/m.onnx.data").unlink()
    project.write("short/m.onnx.data", b"1234")
    outside = onnx.load(directory / "outside/m.onnx", load_external_data=False)
    outside.graph.initializer[0].external_data[0].value = "../static.onnx"
    project.write("outside/m.onnx", outside.SerializeToString())
    told = project.mistakes(*({**STATIC, **changes, "name": f"m{n}"} for n, (changes, _) in enumerate(MISTAKES)))
    for number, (_, pattern) in enumerate(MISTAKES):
        assert re.search(f"(?m)^(m{number}|publish): .*{pattern}", told), pattern
    assert len(told.splitlines()) == len(MISTAKES)


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"check": {"outputs": "z"}, "shapes": {"x": "1x9"}}, ["no output 'z'", "fixed dimension"]),
        ({"check": 7, "shapes": {"x": "1x9"}}, ["check: must be", "fixed dimension"]),
        ({"name": None, "onnx": "gone", "tf23": 1}, ["needs a name", "no file", "Did you mean tf32"]),
        ({"name": "../m", "precision": "int8"}, ["cannot be a file name", "Q/DQ"]),
        ({"onnx": "gone", "allow_fp16": True, "check": {"inputs": "lost"}}, ["gone", "allow_fp16 goes", "lost"]),
        ({"shapes": {"image": {"min": "2x8", "opt": "1x8"}}}, ["min <= opt", 'names input "image"']),
        ({"shapes": {"x": "1x9"}, "profiles": [{"x": "1x8"}]}, ["not both", "fixed dimension"]),
        ({"profiles": [{"x": "1x9"}, {"z": "1x8"}]}, ["profile 0: shapes gives", "profile 1: shapes names"]),
        ({"publish": ["a", "/b", "c/"]}, ["entry 1: 'a'", "entry 3: 'c/'"]),
    ],
)
def test_one_mistake_hides_no_other(project, changes, parts):
    told = project.mistakes({**STATIC, **changes})
    assert [part for part in parts if part not in told] == []


def test_mistakes_across_models_and_variables(project):
    told = project.mistakes(
        {**STATIC, "publish": "/a"},
        {"name": "M", "onnx": "gone", "publish": "/a"},
        "static.onnx",
        tensorrt_version=10.10,
        jetson_power_lock_clocks="always",
        trt_engines_defaults={"name": "all"},
        trt_engines_overrides={"mm": {}, "m": "fp16"},
    )
    parts = ["2 models have this name", "/a is given twice", "model 3: must be a mapping", "Put it in quotes"]
    parts += ["true, false or build", "cannot set name", "no model 'mm'. Did you mean m?", "overrides: m: must be a"]
    assert [part for part in parts if part not in told] == []


@pytest.mark.parametrize(("cores", "told"), [(0, "has no DLA cores"), (1, "has 1 DLA cores")])
def test_dla_on_a_board_without_that_core(project, cores, told):
    order = project.declare({**STATIC, "precision": "fp16", "dla_core": 1}).order
    require_dla(order, board(dla_cores=2))
    with pytest.raises(FleetError, match=f"{told}. Set dla_core: false"):
        require_dla(order, board(dla_cores=cores))


def test_no_secret_is_in_a_message(project):
    url, secrets = "ftp://user:s3cret@127.0.0.1/m.onnx?sig=s3cret", {"TOKEN": "s3cret"}
    slips = [{name: value} for name in options.MODEL for value in (url, [url], secrets, {"environment": secrets})]
    slips += [{f"url:{url}": None}, {"environment:TOKEN=s3cret": None}]
    for name in ("environment", "url_headers"):
        slips += [{name: value} for value in ("A=s3cret", ["A=s3cret"], {"A=s3cret": None}, {"A": ["s3cret"]})]
    # A secret that is written as a shape is no longer known to be one.
    slips = [slip for slip in slips if slip not in ({"shapes": secrets}, {"profiles": secrets})]
    told = project.mistakes(*({**STATIC, "name": f"m{number}", **slip} for number, slip in enumerate(slips)))
    assert [line for line in told.splitlines() if "s3cret" in line] == []


quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
# No piece is an http address, so nothing is downloaded.
WORDS = st.sampled_from(
    [
        "x",
        "y",
        "opt",
        "min",
        "1x8",
        "fp16",
        "int8",
        "*",
        "/a",
        "static.onnx",
        "",
        *options.MODEL_SPECS["check"]["suboptions"],
    ]
)
JUNK = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=3),
    max_leaves=5,
)


@settings(quick, max_examples=150)
@given(st.dictionaries(st.sampled_from(list(options.MODEL)), JUNK, min_size=1, max_size=2), st.none() | JUNK)
def test_junk_is_a_mistake_or_a_job(project, changes, override):
    with contextlib.suppress(FleetError):
        order = project.declare({**DYNAMIC, **changes}, trt_engines_overrides={"m": override}).order
        assert Order.from_json(json.loads(json.dumps(order.to_json(), allow_nan=False))) == order


@settings(quick, max_examples=150)
@given(st.dictionaries(st.integers(0, 330), st.integers(0, 255), max_size=2), st.none() | st.integers(0, 330))
def test_a_damaged_onnx_is_a_mistake_or_a_graph(project, damage, length):
    content = (project.directory / "dynamic.onnx").read_bytes()[:length]
    project.write("damaged.onnx", bytes(damage.get(index, byte) for index, byte in enumerate(content)))
    with contextlib.suppress(FleetError):
        graph = describe_graph(project.directory / "damaged.onnx")
        assert Graph.from_json(json.loads(json.dumps(graph.to_json()))) == graph
