"""An engine that is wrong anywhere fails, and the failure says where."""

import contextlib
import re
import types

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.outputs import check_outputs
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.tensors import Tensor


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("name", "index", "part"), [("columns", np.s_[:, 7], "0, 7, :"), ("rows", np.s_[..., 7], "0, :, 7")]
)
def test_one_class_lost_beside_boxes(gate, name, index, part):
    engine = gate(name)
    told = engine.objections(y=changed(engine.outputs["y"], index, 0))
    assert re.fullmatch(rf"output y is wrong in 64 values, all in \[{part}\]: at \[.*\] expected 0\.9\d+, got 0", told)


def test_any_one_value_lost_is_found(gate):
    engine = gate("columns")
    values = engine.outputs["y"]
    for index in zip(*np.nonzero(values[..., :8] > 0.1), strict=True):
        assert f"wrong in one value: at {list(map(int, index))}" in engine.objections(y=changed(values, index, 0))


def test_the_limit_can_be_tightened(gate):
    engine = gate("columns")
    assert engine.objections(y=engine.outputs["y"] * 1.01) == ""
    engine = gate("columns", check={"max_relative_error": 0.0001})
    assert engine.objections().endswith("as a whole, over 0.0001")


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("name", "output"), [("columns", "y"), ("top", "boxes"), ("noisy", "sound")])
def test_a_value_that_is_not_finite(gate, name, output, value):
    engine = gate(name)
    broken = engine.judge(**{output: changed(engine.outputs[output], (0, 3, 2), value)}).broken
    assert broken == [f"output {output} holds NaN or infinity: at [0, 3, 2] got {value}"]


def test_a_label_is_right_or_wrong_whatever_its_number(gate):
    engine = gate("top_in_one")
    rows = engine.outputs["y"]
    assert rows[0, 5, 5] >= 1000
    assert "1 of the expected rows" in engine.objections(y=changed(rows, (0, 5, 5), rows[0, 5, 5] + 1))


def test_a_tied_label_may_be_its_rival_and_no_other(gate):
    engine = gate("tied")
    assert engine.judge().not_checked == {}
    assert [label for label in range(8) if not engine.objections(label=np.array([label]))] == [1, 6]


def test_a_wrong_pixel_of_a_segmentation(gate):
    engine = gate("segments")
    classes, mask, kept = engine.outputs.values()
    _, label, row, column = map(int, np.unravel_index(kept.argmax(), kept.shape))
    assert "classes is wrong in one" in engine.objections(classes=changed(classes, (0, row, column), label + 1))
    assert "mask is wrong in one" in engine.objections(mask=changed(mask, (0, label, row, column), 0))


@pytest.mark.parametrize("name", ["top", "top_of_two", "top_four", "top_in_pixels"])
def test_outputs_that_share_an_order_must_keep_it_together(gate, name):
    engine = gate(name)
    for output, array in list(engine.outputs.items())[:2]:
        assert "rows are missing or wrong" in engine.objections(**{output: np.roll(array, 1, 1)})


def test_a_sorted_list_must_be_sorted(gate):
    engine = gate("top")
    assert ", got it in " in engine.objections(**{name: each[:, ::-1] for name, each in engine.outputs.items()})


def test_each_image_keeps_its_own_detections(gate):
    engine = gate("top_of_two")
    assert "scores [0], " in engine.objections(**{name: each[::-1] for name, each in engine.outputs.items()})


def test_detections_shifted_lost_doubled_or_none(gate):
    engine = gate("nms")
    labels, boxes, scores = engine.outputs.values()

    def of_rows(rows):
        return engine.objections(labels=labels[rows], boxes=boxes[:, rows], scores=scores[rows])

    best, rows = int(scores.argmax()), list(range(len(scores)))
    assert "missing or wrong" in engine.objections(boxes=boxes + np.array([8, 0, 0, 0]))
    assert re.search(rf"1 of .* labels {labels[best]}, scores [\d.]+; got no such row", of_rows(np.delete(rows, best)))
    assert "1 of the rows should not be there" in of_rows([*rows, best])
    assert of_rows([]).startswith("output boxes has no rows")


def test_points_that_moved(gate):
    engine = gate("peaks")
    assert "missing or wrong" in engine.objections(points=engine.outputs["points"] + np.array([[0], [0], [0], [1]]))


def test_another_shape(gate):
    engine = gate("resized")
    assert engine.objections(y=engine.outputs["y"].swapaxes(2, 3)).endswith("expected 1x4x16x24, got 1x4x24x16")


@pytest.mark.parametrize(
    ("check", "factor", "passes"),
    [(True, 1.008, True), ({"max_relative_error": 0.005}, 1.008, False), (None, 1.008, True), (None, 1.5, False)],
)
def test_the_worker_holds_an_engine_to_the_limit_whether_or_not_a_check_is_declared(gate, check, factor, passes):
    engine = gate("columns", check=check)
    values = engine.outputs["y"] * factor
    outputs = {"y": Tensor(values.shape, lambda: iter([values.ravel().tolist()]))}
    work = types.SimpleNamespace(stored=engine.files.__getitem__)
    with contextlib.nullcontext() if passes else pytest.raises(FleetError, match="output y is wrong"):
        assert check_outputs(engine.model, engine.model.settings, outputs, work, "").relative_errors["y"] > 0.005
