"""What the application relies on, held against the live model and against an nvinfer config."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model, TensorSpec
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.interface import breaks, interface_of
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.interfaces import InterfaceGuard
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.recipes import Recipes
from onnx import TensorProto, helper

from tests import networks
from tests.fleet import real, wishes
from tests.fleet.real import real_world


def tensors(text):
    """As `x:1,n y:int32:4`, where a letter is a dynamic dimension."""
    found = []
    for name, *kind, sizes in (word.split(":") for word in text.split()):
        labels = sizes.split(",") if sizes else []
        shape = [int(size) if size.isdecimal() else None for size in labels]
        found.append(TensorSpec(name, kind[0] if kind else "fp32", shape, labels))
    return found


def model_with(inputs="x:n,8", outputs="logits:n,10", **settings):
    return Model("a", "0" * 64, BuildSettings(**settings), tensors(inputs), tensors(outputs))


@pytest.mark.parametrize(
    ("new", "told"),
    [
        ({"outputs": "output0:n,12"}, ["the output logits is gone"]),
        ({"outputs": "logits:n,12"}, ["the output logits has another size"]),
        ({"outputs": "logits:n,c"}, ["the output logits has another size"]),
        ({"outputs": "logits:n,10,1"}, ["the output logits has another rank"]),
        ({"outputs": "logits:int32:n,10"}, ["the output logits has another type"]),
        ({"output_formats": ["fp16:chw"]}, ["the output logits has another type"]),
        ({"inputs": "images:n,8"}, ["the input x is gone", "the input images is new"]),
        ({"inputs": "x:n,8 mask:n,8"}, ["the input mask is new"]),
        ({"inputs": "x:1,8"}, ["the input x has another size"]),
        ({"outputs": "features:n,64 logits:n,10"}, []),
        ({"inputs": "x:batch,8", "outputs": "logits:1,10"}, []),
        ({"outputs": "logits:"}, []),
        ({"precision": "fp16"}, []),
    ],
)
def test_what_breaks_an_application(new, told):
    assert breaks(interface_of(model_with()), interface_of(model_with(**new))) == told


OUTPUTS = {"a1": "logits:1,10", "a2": "output0:1,12", "a3": "logits:1,10", "a4": "logits:1,10 more:1,3"}


class Fleet:
    """One host on the real store, whose versions have the OUTPUTS."""

    def __init__(self, world):
        self.world = world
        self.numbers = {}

    def model(self, name, version, precision):
        model = wishes.model_of(name, version, precision)
        number = self.numbers.get(version.label, 1)
        return model.replace(inputs=tensors("x:1,8"), outputs=tensors(OUTPUTS[version.label]), interface=number)

    def ship(self, label, interface=1):
        self.numbers[label] = interface
        assert self.world.release(label).ok

    def objection(self, label, interface=1, *, by):
        self.numbers[label] = interface
        self.world.declare(label)
        run, board = self.world.start(check=True), self.world.boards["r1"]
        models = self.world.declaration(board, run.asked("r1")).order.models
        try:
            if by == "the log":
                InterfaceGuard(run.log.read(), self.world.checkout.log.recipes, "r1").require_by_the_log(models)
            else:
                report = board.device(run.asked("r1"), run, is_in_turn=False).survey().report
                InterfaceGuard(self.world.new_log().read(), Recipes([]), "r1").require_by_the_device(models, report)
        except FleetError as error:
            return error.message
        return None


@pytest.fixture
def fleet(monkeypatch):
    with real_world() as world:
        fleet = Fleet(world)
        monkeypatch.setattr(real, "model_of", fleet.model)
        world.add("r1")
        fleet.ship("a1")
        yield fleet


either_way = pytest.mark.parametrize("by", ["the log", "the device"])


@either_way
def test_the_refusal_shows_both_sides_and_says_what_to_raise(fleet, by):
    told = fleet.objection("a2", by=by)
    assert "The live a1 takes x fp32 [1, 8], and gives logits fp32 [1, 10]" in told
    assert "gives output0 fp32 [1, 12]" in told and "`interface: 2`" in told
    assert fleet.objection("a2", interface=2, by=by) is None


@either_way
def test_a_raised_number_covers_one_change(fleet, by):
    fleet.ship("a2", interface=2)
    assert "`interface: 3`" in fleet.objection("a3", interface=2, by=by)


@either_way
def test_going_back_is_fine_to_a_version_and_to_its_interface(fleet, by):
    fleet.ship("a2", interface=2)
    assert fleet.objection("a1", interface=2, by=by) is None
    assert fleet.objection("a3", interface=1, by=by) is None


@either_way
def test_so_is_a_new_output_which_only_going_back_may_take_away(fleet, by):
    assert fleet.objection("a4", by=by) is None
    fleet.ship("a4")
    assert "the output more is gone" in fleet.objection("a3", by=by)
    assert fleet.objection("a1", by=by) is None


def test_after_a_rollback_the_earlier_version_counts(fleet):
    fleet.ship("a2", interface=2)
    fleet.world.run("rollback")
    assert fleet.objection("a3", by="the log") is None


def write_model(project, outputs):
    nodes = [helper.make_node("Identity", ["x"], [each.name]) for each in outputs]
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info(each.name, TensorProto.FLOAT, each.shape) for each in outputs],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    project.write("m.onnx", model.SerializeToString())


def verdict(project, lines, labels, **file):
    config = f"[property]\nmodel-engine-file=m.engine\nlabelfile-path=../labels.txt\n{lines}"
    project.write("pgie.txt", config.encode())
    project.write("names.txt", labels.encode())
    files = [
        {"src": "pgie.txt", "publish": "/opt/app/pgie.txt"},
        {"src": "names.txt", "publish": "/opt/labels.txt", **file},
    ]
    try:
        project.declare({"name": "m", "onnx": "m.onnx", "publish": "/opt/app/m.engine", "files": files})
    except FleetError as error:
        return error.message
    return "fits"


DETECTNET = "out_cov:1,3,4,4 out_bbox:1,12,4,4"
CUSTOM = "parse-bbox-func-name=Parse\ncustom-lib-path=a.so\n"


@pytest.mark.parametrize(
    ("outputs", "lines", "labels", "told"),
    [
        (DETECTNET, "num-detected-classes=3\noutput-blob-names=out_cov;out_bbox;", "\ufeffa\r\nb\r\n\r\nc", "fits"),
        (DETECTNET, "output-blob-names=out_cov;bbox", "a\nb\nc\n", "has 'bbox', but the ONNX gives out_cov, out_bbox"),
        (DETECTNET, "num-detected-classes=4", "a\nb\nc\n", "num-detected-classes is 4, but the model has 3 classes"),
        (DETECTNET, "num-detected-classes=3", "a\nb\n", "labels.txt has 2 lines of labels"),
        (DETECTNET, "num-detected-classes=3", "a;b;c\n", "one line for each class"),
        ("rows:1,300,6", f"{CUSTOM}num-detected-classes=80", "a\n", "fits"),
        ("logits:1,3", "network-type=1\nnum-detected-classes=9", "a;b;c;\r\n", "fits"),
        ("logits:1,4", "network-type=1", "a;b;c", "has 3 labels for logits [1, 4]"),
        ("logits:1,3", "is-classifier=1", "a\nb\nc\n", "Join them with ';'"),
        ("colour:1,2 make:1,3", "network-type=1", "a;b\nc;d", "has 2 labels for make"),
        ("logits:1,4", "network-type=1\nparse-classifier-func-name=Parse", "a", "fits"),
        ("logits:1,n", "network-type=1", "a;b", "fits"),
        ("logits:1,4", "network-type=100", "a;b", "fits"),
    ],
    ids=range(13),
)
def test_an_nvinfer_config_against_the_outputs(project, outputs, lines, labels, told):
    write_model(project, tensors(outputs))
    assert told in verdict(project, lines, labels)


def test_labels_that_are_not_shipped_or_not_to_be_checked_are_left_alone(project):
    write_model(project, tensors("logits:1,4"))
    assert verdict(project, "network-type=1", "a;b", publish="/opt/other.txt") == "fits"
    assert verdict(project, "network-type=1", "a;b", check=False) == "fits"


def test_an_export_of_ultralytics_says_its_classes(project):
    networks.yolo(project.directory / "m.onnx")
    assert "the model has 1 classes, by the ONNX's metadata" in verdict(
        project, f"{CUSTOM}num-detected-classes=80", "a"
    )
