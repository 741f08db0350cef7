"""What TensorRT would refuse is refused on the controller, before anything is computed."""

import os

import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import build_digest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils import _waiting
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.planning import plan_host
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import prepare
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.validation import buildable_with
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx import trials

from tests import networks
from tests.site import wait_until
from tests.unit.declaration.project import DYNAMIC, STATIC
from tests.unit.fleet.surveys import board, survey
from tests.virtual_fleet import models

TOP = "(float[1,9000] x) => (float[1,k] y) {{ {} [best] y, places = TopK(x, k) }}".format
FP8 = """(float[4] x) => (float[4] y) {
    scale = Constant<value_float = 0.01>()
    zero = Constant<value = float8e4m3fn {0}>()
    steps = QuantizeLinear(x, scale, zero)
    y = DequantizeLinear(steps, scale, zero) }"""


def write(project, graph, **options):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]> m {graph}')
    project.write("m.onnx", model.SerializeToString())
    return {"name": "m", "onnx": "m.onnx", **options}


def verdict(project, model, **variables):
    try:
        buildable_with(project.declare(model, **variables))
    except FleetError as error:
        return error.message
    return "valid"


@pytest.mark.parametrize(
    ("graph", "told"),
    [
        ("(float[4] x) => (uint8[4] y) { [q] y, a, b = DynamicQuantizeLinear(x) }", "node q (DynamicQuantizeLinear)"),
        ("(uint8[4,4] x) => (int32[4,4] y) { y = MatMulInteger(x, x) }", "quantize it statically"),
        ("(uint8[4] x) => (uint8[4] y) { y = com.microsoft.QLinearAdd(x, x) }", "node y (QLinearAdd)"),
        (
            TOP("k = Constant<value_ints = [3841]>()"),
            "node best (TopK) keeps 3841 values, over TensorRT's limit of 3840",
        ),
        (TOP("n = Constant<value = int32[1] {5000}>() k = Cast<to = 7>(n)"), "keeps 5000"),
        (TOP("k = Constant<value_ints = [3840]>()"), "valid"),
        ("(float[1,1,8,8] x, float[4] by) => (float[a,b,c,d] y) { y = Resize(x, , by) }", "input by is fp32, and its"),
        ("(float16[2] size) => (float[a,b] y) { n = Cast<to = 7>(size) y = ConstantOfShape(n) }", "Export it as int32"),
        ("(float[9] x, float[1] least) => (int64[1,n] y) { is = Greater(x, least) y = NonZero(is) }", "valid"),
        ('(float[4] "a,b") => (float[4] y) { y = Relu("a,b") }', "input 'a,b', whose name holds a comma"),
    ],
    ids=range(10),
)
def test_a_graph(project, graph, told):
    assert told in verdict(project, write(project, graph))


def test_a_top_k_whose_k_is_an_input(project):
    graph = "(float[1,9000] x, int64[1] k) => (float[1,n] y) { y, places = TopK(x, k) }"
    assert verdict(project, write(project, graph, shapes={"k": 3840})) == "valid"
    assert "input k is the K of a TopK" in verdict(project, write(project, graph, shapes={"k": 3841}))


@pytest.mark.parametrize(
    ("options", "version", "told"),
    [
        ({"precision": "fp16", "dla_core": 0}, "10.3", "the DLA takes no range of shapes"),
        ({"precision": "fp16", "fallbacks": [{"dla_core": 0}]}, "10.3", "fallback 1: the DLA takes no range"),
        ({"precision": "fp16", "dla_core": 0, "shapes": {"x": "2x8"}}, "10.3", "valid"),
        ({"precision": "model", "dla_core": 0, "shapes": {"x": "2x8"}}, "10.7", "cannot build strongly typed"),
        ({"precision": "model", "dla_core": 0, "shapes": {"x": "2x8"}}, "11.4.1", "valid"),
        ({"precision": "bf16", "dla_core": 0}, "10.3", "the DLA has no BF16"),
        ({"precision": "BF16", "layer_precisions": "*:bf16"}, "10.3", "valid"),
        ({"precision": "bf16"}, "8.6", "has no precision: bf16"),
        ({"precision": "bf16"}, "11.4.1", "export the model in BF16"),
    ],
)
def test_settings(project, options, version, told):
    assert told in verdict(project, {**DYNAMIC, **options}, tensorrt_version=version)


def test_types_that_only_later_releases_and_gpus_have(project):
    bfloat = networks.write(project.directory, "bfloat", precision="bf16")
    assert verdict(project, bfloat, tensorrt_version="11.4.1") == "valid"
    assert "has no BF16, which the ONNX uses" in verdict(project, bfloat, tensorrt_version="8.6")

    declaration = project.declare(write(project, FP8, precision="model"))
    failure = plan_host(Operation.REBUILD, declaration, survey()).plan.failure
    assert (failure.cause, "its ONNX has FP8, which this GPU lacks" in failure.message) == ("unsupported_gpu", True)
    assert (
        plan_host(Operation.REBUILD, declaration, survey(board=board(compute_capability="11.0"))).plan.failure is None
    )


def test_a_pattern_leaves_out_the_layers_of_shapes_and_integers_but_not_of_the_key(project):
    declared = networks.write(project.directory, "sliced", layer_precisions={"head_*": "fp32"})
    model = project.model(declared)
    assert list(model.variants()[0].layer_precisions) == ["head_conv", "head_slice"]
    named = project.model({**declared, "layer_precisions": dict(model.settings.layer_precisions)})
    assert len(named.variants()[0].layer_precisions) == 6
    assert build_digest(named) == build_digest(model)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_external_data_behind_links_as_in_hugging_faces_cache(project, tmp_path, link):
    hub = tmp_path / "hub"
    models.tiny(hub / "blobs" / "m.onnx", external_data=True, static=True)
    (hub / "snapshot").mkdir()
    for number, path in enumerate(sorted((hub / "blobs").iterdir())):
        link(path.rename(path.with_name(f"{number}")), hub / "snapshot" / path.name)

    declared = {"name": "m", "onnx": str(hub / "snapshot/m.onnx"), "precision": "fp16", "check": True}
    [model] = project.ship(declared, version="11.4.1").order.models

    assert model.reference.outputs and model.converted


def test_external_data_is_not_taken_from_just_anywhere(project, tmp_path):
    models.tiny(project.directory / "linked/m.onnx", external_data=True, static=True)
    [data] = (path for path in (project.directory / "linked").iterdir() if path.name != "m.onnx")
    data.symlink_to(data.rename(tmp_path / "private"))
    assert "lies outside the folder" in project.mistakes({"name": "m", "onnx": "linked/m.onnx"})


def test_files_over_the_limits(project):
    os.truncate(project.directory / "static.onnx", 2 << 30)
    assert "Save it with external data" in project.mistakes(STATIC)

    given = {"trt_engines_project_dir": str(project.directory), "tensorrt_source": {"deb": "repo.deb"}}
    assert read_declaration(given, tries_source=True).tensorrt_source is None
    project.write("repo.deb", b"")
    os.truncate(project.directory / "repo.deb", (8 << 30) + 1)
    with pytest.raises(FleetError, match="larger than 8 GiB"):
        read_declaration(given, tries_source=True)


def test_long_work_tells_how_far_it_is_and_quick_work_says_nothing(project, monkeypatch):
    told = []

    def ship(seed):
        declaration = project.declare({**STATIC, "check": {"seed": seed}})
        prepare(declaration, survey().tensorrt, lambda model, phase, seconds: told.append((model, phase)))

    monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 3600)
    ship(0)
    assert told == []

    def run_slowly(*arguments, run=trials.Trials.run):
        for number, trial in enumerate(run(*arguments)):
            yield trial
            if number == 2:
                wait_until(lambda: told and "3 of" in told[-1][1])

    monkeypatch.setattr(trials.Trials, "run", run_slowly)
    monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_waiting, "_SECONDS_BETWEEN_LINES", 0.01)
    ship(1)
    assert ("m", "on the controller, computing the reference: 3 of 12 trials done") in told
