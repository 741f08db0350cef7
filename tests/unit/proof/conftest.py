import numpy as np
import onnxruntime
import pytest
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.conversion import judge_arrays
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.runtime import check_feeds

from tests import networks
from tests.unit.declaration.project import Project
from tests.virtual_fleet.onboard.trtexec import graph


class Gate:
    """The controller's reference for a network, and the outputs of the stand-in's FP16 engine."""

    def __init__(self, project, name, **options):
        shipment = project.ship(networks.write(project.directory, name, **options))
        self.files = shipment.files
        self.model = model = shipment.order.models[0]
        onnx = self.files[model.renamed_onnx or model.onnx]
        sizes = [each.name for each in model.inputs if each.shape_tensor]
        held = list(model.variants()[0].layer_precisions)
        engine = graph.prepare(
            str(onnx), True, False, held, sizes, bf16=model.settings.precision not in ("fp16", "int8")
        )
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.log_severity_level = 4
        feeds = check_feeds(model, None)
        for name, sent in model.reference.inputs.items():
            feeds[name] = np.fromfile(self.files[sent["file"]], feeds[name].dtype).reshape(feeds[name].shape)
        results = onnxruntime.InferenceSession(engine, settings).run(None, feeds)
        self.outputs = dict(zip((each.name for each in model.outputs), results, strict=True))

    def judge(self, **changed):
        model = self.model
        limit, stored = model.check.max_relative_error, self.files.__getitem__
        return judge_arrays({**self.outputs, **changed}, model.reference, limit, stored)

    def objections(self, **changed):
        judgement = self.judge(**changed)
        return "; ".join([*judgement.broken, *judgement.wrong])


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    return Project(tmp_path / "project")


@pytest.fixture
def gate(project):
    return lambda name, **options: Gate(project, name, **options)
