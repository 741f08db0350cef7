"""An engine that is right passes, and what cannot be compared is never called checked."""

import numpy as np
import pytest

RIGHT = "columns rows top top_of_two top_four top_in_one top_in_pixels nms peaks segments tokens resized branching"


@pytest.mark.parametrize("name", RIGHT.split())
def test_fp16_rounding_is_no_alarm(gate, name):
    for seed in range(5):
        engine = gate(name, check={"seed": seed})
        judgement = engine.judge()
        assert (judgement.broken, judgement.wrong, judgement.not_checked) == ([], [], {}), seed
        assert judgement.relative_errors.keys() == engine.outputs.keys()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_deep_int8_model_may_be_off_by_its_own_steps_and_no_more(gate, seed):
    engine = gate("deeply_quantized", precision="int8", allow_fp16=True, check={"seed": seed})
    assert engine.judge().relative_errors["y"] > engine.model.check.max_relative_error
    assert engine.objections() == ""
    assert "as a whole" in engine.objections(y=engine.outputs["y"] * 0.4)


def test_rows_that_are_nearly_tied_may_change_places(gate):
    engine = gate("top")
    row = int(np.diff(engine.outputs["scores"][0]).argmax())
    order = [*range(row), row + 1, row, *range(row + 2, 40)]
    assert engine.objections(**{name: each[:, order] for name, each in engine.outputs.items()}) == ""


def test_nms_may_give_its_rows_in_any_order(gate):
    engine = gate("nms")
    labels, boxes, scores = engine.outputs.values()
    order = np.argsort(-scores)
    assert not np.array_equal(order, np.arange(len(order)))
    assert engine.objections(labels=labels[order], boxes=boxes[:, order], scores=scores[order]) == ""


def test_a_detection_at_the_threshold_may_be_missing(gate):
    engine = gate("nms", check={"seed": 1})
    labels, boxes, scores = engine.outputs.values()
    kept = scores > 0.802
    assert not kept.all()
    assert engine.objections(labels=labels[kept], boxes=boxes[:, kept], scores=scores[kept]) == ""


def test_a_random_output_is_not_checked_and_the_others_are(gate):
    judgement = gate("noisy").judge()
    assert (judgement.wrong, list(judgement.relative_errors)) == ([], ["all_boxes"])
    assert judgement.not_checked == {"sound": "it comes from a random operator"}


def test_to_find_nothing_in_nothing_proves_nothing(gate):
    engine = gate("nms_of_nothing")
    judgement = engine.judge()
    assert (judgement.wrong, judgement.relative_errors) == ([], {})
    assert all("finds nothing" in judgement.not_checked[name] for name in engine.outputs)
    assert engine.objections(labels=np.ones(1), boxes=np.ones((1, 1, 4)), scores=np.ones(1))


def test_an_output_that_the_check_leaves_out_is_named(gate):
    engine = gate("top", check={"outputs": "scores"})
    judgement = engine.judge(boxes=engine.outputs["boxes"] * 0)
    assert (judgement.wrong, list(judgement.relative_errors)) == ([], ["scores"])
    assert judgement.not_checked == dict.fromkeys(("labels", "boxes"), "check.outputs leaves it out")


@pytest.mark.parametrize("name", ["scores_lost", "lost_in_function"])
def test_auto_keeps_just_the_layers_that_overflow(gate, name):
    assert "got 0" in gate(name).objections()
    engine = gate(name, layer_precisions="Auto")
    assert [layer.partition("__")[0] for layer in engine.model.variants()[0].layer_precisions] == ["square", "ratio"]
    assert bool(engine.model.renamed_onnx) == (name == "lost_in_function")
    assert engine.objections() == ""


def test_auto_keeps_a_norm_whose_squares_underflow_and_leaves_a_sound_one(gate):
    assert gate("norm").objections()
    engine = gate("norm", layer_precisions="auto")
    assert list(engine.model.variants()[0].layer_precisions) == ["square", "sum", "root"]
    assert engine.objections() == ""
    assert gate("layer_norm", layer_precisions="auto").model.overflowing == []


@pytest.mark.parametrize(("name", "precision"), [("columns", "bf16"), ("top", "bf16"), ("bfloat", "model")])
def test_bf16_is_checked_and_its_rounding_is_no_alarm(gate, name, precision):
    for seed in range(3):
        engine = gate(name, precision=precision, check={"seed": seed})
        assert (engine.objections(), engine.judge().not_checked) == ("", {})
    assert engine.objections(**{name: values * 0 for name, values in engine.outputs.items()})
