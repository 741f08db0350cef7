"""Each metric against an implementation that is not ours, and the reading of outputs."""

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.accuracy import Layout, Metric, Reading
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.answers import Truth, read_answer
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.scores import scorer_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._accuracy.choice import choose_reading
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._accuracy.findings import Labels
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

SEEDS = range(5)


def flat(array):
    return np.ravel(array).tolist()


def scored(reading, outputs, truths, is_labelled=True):
    scorer = scorer_of(reading.metric, is_labelled=is_labelled)
    for index, (output, truth) in enumerate(zip(outputs, truths, strict=True)):
        scorer.add(read_answer([flat(output)], reading), Truth(f"sample {index}", flat(truth)))
    return scorer


@pytest.mark.parametrize("seed", SEEDS)
def test_top1_is_scikit_learns_accuracy(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 7, 200)
    logits = random.normal(size=(200, 7)) + np.eye(7)[labels]

    score = scored(Reading(Metric.TOP1, Layout.CLASSES_LAST, ["y"], 7), logits, labels).score

    assert score == pytest.approx(metrics.top_k_accuracy_score(labels, logits, k=1))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("layout", "axis"), [(Layout.CLASSES_FIRST, 1), (Layout.CLASSES_LAST, 3)])
def test_masks_is_scikit_learns_jaccard_score(seed, layout, axis):
    random = np.random.default_rng(seed)
    labels = random.integers(-1, 4, (10, 9, 12))
    logits = random.normal(size=(10, 9, 12, 5)) + 2 * np.eye(5)[labels]

    score = scored(Reading(Metric.MASKS, layout, ["y"], 5), np.moveaxis(logits, 3, axis), labels).score

    known = labels >= 0
    assert score == pytest.approx(metrics.jaccard_score(labels[known], logits.argmax(3)[known], average="macro"))


@pytest.mark.parametrize("seed", SEEDS)
def test_cosine_is_scikit_learns(seed):
    right, noise = np.random.default_rng(seed).normal(size=(2, 30, 64))

    score = scored(Reading(Metric.COSINE, Layout.VALUES, ["y"]), right + noise, right, is_labelled=False).score

    assert score == pytest.approx(1 - metrics.pairwise.paired_cosine_distances(right + noise, right).mean())


def coco(images):
    found = COCO()
    rows = [(image, *row) for image, boxes in enumerate(images) for row in boxes]
    found.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": int(label), "score": score, "iscrowd": 0, "area": 1}
            | {"bbox": [left, top, right - left, bottom - top]}
            for number, (image, left, top, right, bottom, score, label) in enumerate(rows, 1)
        ],
    }
    found.createIndex()
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_detections_is_the_f1_of_cocos_matching(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (20, 8, 2))
    boxes = np.concatenate([corners, corners + random.uniform(20, 40, (20, 8, 2))], 2)
    right = np.concatenate([boxes, np.ones((20, 8, 1)), random.integers(0, 3, (20, 8, 1))], 2)
    found = np.concatenate([right, right[:, :3]], 1)
    found[..., :4] += random.normal(0, 4, (20, 11, 4))
    found[..., 4] = random.uniform(0, 1, (20, 11))

    score = scored(Reading(Metric.DETECTIONS, Layout.ROWS, ["y"], 0, 6, [0, 4, 5]), found, right).score

    evaluation = COCOeval(coco(right), coco([rows[rows[:, 4] >= 0.25] for rows in found]), "bbox")
    evaluation.params.iouThrs, evaluation.params.areaRng = np.array([0.5]), [[0, 1e9]]
    evaluation.evaluate()
    results = list(filter(None, evaluation.evalImgs))
    pairs = sum(np.count_nonzero(each["dtMatches"]) for each in results)
    assert 0.3 < score < 0.9
    assert score == pytest.approx(2 * pairs / sum(len(each["dtIds"]) + len(each["gtIds"]) for each in results))


def test_without_labels_a_box_at_the_threshold_may_come_or_go():
    reading = Reading(Metric.DETECTIONS, Layout.ROWS, ["y"], 0, 6, [0, 4, 5])
    sure, unsure, other = [0, 0, 9, 9, 0.9, 1], [20, 20, 29, 29, 0.26, 1], [40, 40, 49, 49, 0.5, 1]

    assert scored(reading, [[sure]], [[sure, unsure]], is_labelled=False).score == 1
    lacking = scored(reading, [[sure]], [[sure, other]], is_labelled=False)
    assert lacking.score == pytest.approx(2 / 3)
    assert lacking.worst == ["sample 0 (1 boxes missed, 0 extra)"]


def padded(rows, count):
    return np.pad(np.array(rows, "f"), [(0, count - len(rows)), (0, 0)])[None]


CAR = [10, 20, 30, 60, 0.75, 2]
HEAD = padded([[20, 40, 20, 40, 0, 0.1, 0.75], [21, 40, 20, 40, 0, 0, 0.5], [90, 90, 5, 5, 0.125, 0, 0]], 50)
POSE = np.concatenate([HEAD, np.full((1, 50, 6), 99, "f")], 2)
DETECTORS = {
    "rows": ({"output0": padded([CAR], 20)}, {}),
    "rows that come and go": ({"y": np.array([CAR, [0, 0, 1, 1, 0.1, 0]], "f")}, {}),
    "rows with the class first": ({"y": padded([[2, 0.75, 10.5, 20, 30, 60.5]], 20)}, {}),
    "rows with a centre": ({"y": padded([[20, 40, 20, 39.9, 0.75, 2]], 20)}, {}),
    "rows of YOLOv7": ({"y": padded([[0, 10, 20, 30, 60, 2, 0.75]], 20)}, {}),
    "columns": (
        {"labels": np.array([[2, 0]]), "boxes": padded([CAR[:4]], 2), "scores": np.array([[0.75, 0.1]], "f")},
        {},
    ),
    "head": ({"output0": HEAD.transpose(0, 2, 1)}, {"task": "detect", "names": dict.fromkeys("012")}),
    "head with keypoints": ({"output0": POSE.transpose(0, 2, 1)}, {"task": "pose", "names": dict.fromkeys("012")}),
    "head of YOLOv5": ({"output0": np.insert(HEAD, 4, 1, axis=2)}, {}),
}


@pytest.mark.parametrize("name", DETECTORS)
def test_every_form_of_detector_gives_the_same_box(name):
    outputs, metadata = DETECTORS[name]

    reading = choose_reading([outputs], Metric.DETECTIONS, None, metadata)

    assert read_answer([flat(outputs[each]) for each in reading.outputs], reading) == pytest.approx(CAR, abs=0.5)


VECTOR = np.random.default_rng(0).normal(size=(1, 6)).astype("f")
MAPS = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype("f")


@pytest.mark.parametrize(
    ("outputs", "label_shape", "metric"),
    [
        ({"logits": VECTOR}, None, "top1"),
        ({"y": np.exp(VECTOR) / np.exp(VECTOR).sum()}, None, "top1"),
        ({"y": VECTOR}, [], "top1"),
        ({"logits": VECTOR, "label": np.array([3])}, None, "top1"),
        ({"embedding": VECTOR}, None, "cosine"),
        ({"depth": MAPS[:, :1]}, None, "cosine"),
        ({"y": MAPS}, [8, 8], "masks"),
        ({"segmentation": MAPS}, None, "masks"),
        (DETECTORS["rows"][0], None, "detections"),
        (DETECTORS["columns"][0], None, "detections"),
    ],
)
def test_a_metric_is_chosen_where_the_outputs_leave_no_doubt(outputs, label_shape, metric):
    labels = None if label_shape is None else Labels("", label_shape)

    assert choose_reading([outputs], None, labels, {}).metric == metric


@pytest.mark.parametrize(
    "outputs",
    [{"y": VECTOR}, {"y": MAPS}, {"logits": MAPS}, {"logits": VECTOR, "features": VECTOR}, DETECTORS["head"][0]],
)
def test_otherwise_the_operator_is_asked(outputs):
    with pytest.raises(FleetError, match=r"do not tell how to score it\. Set check\.metric"):
        choose_reading([outputs], None, None, {})


def test_a_metric_that_the_outputs_cannot_have_is_refused():
    with pytest.raises(FleetError, match=r"detections takes rows .* the model gives y 1x6"):
        choose_reading([{"y": VECTOR}], Metric.DETECTIONS, None, {})
