"""What a device that holds the last version is sent."""

import io
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.delta import patched
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.sources import Sources
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._deltas import choice
from onnx import helper, numpy_helper

WIDTH, LAYERS = 128, 8
SAMPLES = np.random.default_rng(0).normal(size=(40, WIDTH)).astype("f")


def weights(seed=0):
    return list(np.random.default_rng(seed).normal(0, WIDTH**-0.5, (LAYERS, WIDTH, WIDTH)).astype("f"))


def with_a_new_head():
    return [*weights()[:-1], weights(1)[-1]]


def fine_tuned():
    return [layer + noise / 2000 for layer, noise in zip(weights(), weights(1), strict=True)]


def export(project, layers, prefix="w", order=1, note="", **saving):
    """Always to the same place."""
    flow = ["x", *(f"{prefix}_out{index}" for index in range(LAYERS - 1)), "y"]
    tensors = [numpy_helper.from_array(layer, f"{prefix}{index}") for index, layer in enumerate(layers)]
    nodes = [
        helper.make_node("MatMul", [flow[index], tensor.name], [flow[index + 1]], f"{prefix}_node{index}")
        for index, tensor in enumerate(tensors)
    ]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, WIDTH])] for name in "xy"]
    graph = helper.make_graph(nodes, "model", *ends, tensors[::order])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)], doc_string=note)
    (project.directory / "m.data").unlink(missing_ok=True)
    onnx.save(model, project.directory / "m.onnx", **saving)


class Device:
    def __init__(self, project, version="10.3.0", **options):
        self.project, self.version, self.model = project, version, {"name": "m", "onnx": "m.onnx", **options}
        self.files, self.link_rate = {}, None

    def update(self):
        """The bytes that were sent, over those that it lacked."""
        shipment = self.project.ship(self.model, version=self.version)
        sources = Sources(self.project.declare(self.model).pins)
        held = {digest: len(content) for digest, content in self.files.items()}
        report = SimpleNamespace(files=held, releases=[], link_rate=self.link_rate)
        self.choice = choice.Chooser(sources, report).choose(shipment.order.models, shipment.files, {})
        choice.remember_shipped(shipment.order.models, sources)
        lacking = {digest: path.read_bytes() for digest, path in shipment.files.items() if digest not in held}
        deltas = self.choice.deltas
        for digest, delta in deltas.items():
            with sources.path(delta.file).open("rb") as changes:
                assert (
                    b"".join(patched(io.BytesIO(self.files[delta.base]), changes, len(lacking[digest])))
                    == lacking[digest]
                )
        self.files.update(lacking)
        sent = sum(deltas[digest].size if digest in deltas else len(content) for digest, content in lacking.items())
        return sent / sum(map(len, lacking.values()))


@pytest.mark.parametrize(
    "saving", [{}, {"save_as_external_data": True, "location": "m.data"}], ids=["inside", "external"]
)
@pytest.mark.parametrize(
    ("layers", "exported", "most"),
    [
        pytest.param(weights(), {"note": "v2", "order": -1}, 0.01, id="reordered"),
        pytest.param(weights(), {"prefix": "other", "order": -1}, 0.01, id="renamed"),
        pytest.param(with_a_new_head(), {}, 1 / LAYERS, id="a new head"),
        pytest.param(fine_tuned(), {"prefix": "other", "order": -1}, 0.6, id="fine-tuned and renamed"),
    ],
)
def test_only_what_changed_is_sent_though_the_old_file_is_overwritten(project, saving, layers, exported, most):
    device = Device(project)
    export(project, weights(), **saving)
    assert device.update() == 1
    export(project, layers, **exported, **saving)
    assert device.update() < most


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("11.0.0", {"precision": "fp16"}),
        ("10.3.0", {"precision": "int8", "quantize": {"samples": "samples.npz"}, "check": {"metric": "cosine"}}),
    ],
    ids=["converted", "quantized"],
)
def test_what_the_controller_makes_of_a_model_has_its_delta_too(project, version, options):
    project.arrays("samples.npz", x=SAMPLES)
    device = Device(project, version, **options)
    export(project, weights())
    device.update()
    export(project, with_a_new_head())
    assert device.update() < 0.2
    assert device.choice.deltas.keys() - {project.model(device.model).onnx}


@pytest.fixture
def tuned(project):
    device = Device(project)
    export(project, weights())
    device.update()
    export(project, fine_tuned())
    return device


def test_a_base_that_the_device_holds_only_in_part_is_not_used(tuned):
    tuned.files = {digest: content[:-1] for digest, content in tuned.files.items()}
    assert tuned.update() == 1


def test_another_controller_sends_the_file(tuned, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "other"))
    assert tuned.update() == 1


@pytest.mark.parametrize(("rate", "is_delta"), [(1e6, True), (1e9, False)])
def test_a_link_that_is_faster_than_the_delta_gets_the_file(tuned, monkeypatch, rate, is_delta):
    monkeypatch.setattr(choice, "_NOTICEABLE_BYTES", 0)
    tuned.link_rate = rate
    tuned.update()
    assert (bool(tuned.choice.deltas), bool(tuned.choice.least_rate)) == (is_delta, not is_delta)


def test_a_second_device_gets_the_same_delta_with_no_work(tuned, monkeypatch):
    held = dict(tuned.files)
    first = tuned.update()
    tuned.files = held
    monkeypatch.delattr(choice.Chooser, "_opened")
    assert tuned.update() == first < 1
