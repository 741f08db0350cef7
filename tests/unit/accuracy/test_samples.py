"""Samples as people save them, and the score on the controller."""

import tracemalloc

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.accuracy import score_warnings
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import assess_all, prepare
from PIL import Image

from tests import tasks


def assess(project, model, **check):
    return assess_all(project.declare({**model, "check": check}))[0]


def refusal(project, model, **check):
    with pytest.raises(FleetError) as raised:
        assess(project, model, **check)
    return raised.value.message


def save_images(folder, count=20, name=lambda index, label: f"{label}/{index}.png"):
    given = tasks.samples(count)
    for index, (pixels, label) in enumerate(zip(given["image"], given["labels"], strict=True)):
        path = folder / name(index, label)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels.transpose(1, 2, 0) * 255).astype("B")).save(path)


def packed(project, model):
    feed = model.scoring.feed
    values = np.fromfile(project.directory / "cache/files" / feed.inputs["image"], "f")
    return values.reshape(-1, *feed.shapes["image"][1:])


@pytest.mark.parametrize("network", [{}, {"batch": 1}, {"batch": 3}])
def test_labels_give_the_accuracy_whatever_the_batch(project, network):
    model = tasks.write_task(project.directory, swapped=2, **network)

    scoring = assess(project, model, samples="labelled.npz").scoring

    assert (scoring.score, scoring.reference_score, scoring.count) == (0.8, 0.8, 100)
    assert scoring.feed.batch == network.get("batch", 16)


@pytest.mark.parametrize(
    "saved",
    [
        lambda image: image.astype("d"),
        lambda image: image.astype(">f4"),
        np.asfortranarray,
    ],
)
def test_an_array_in_another_form_gives_the_same(project, task, saved):
    given = tasks.samples(100)
    np.savez_compressed(project.directory / "other.npz", image=saved(given["image"]), labels=given["labels"][:, None])

    model = assess(project, task, samples="other.npz")

    assert model.scoring.score == 1
    assert (packed(project, model) == given["image"]).all()


def test_min_score_decides_and_the_worst_samples_are_named(project):
    model = tasks.write_task(project.directory, swapped=2)

    assert assess(project, model, samples="labelled.npz", min_score="0.8").scoring.score == 0.8
    told = refusal(project, model, samples="labelled.npz", min_score=0.81)
    assert "scores 0.800 on 100 samples (top1, accuracy), under check.min_score (0.81)" in told
    assert "The worst samples: sample 0 (class 1, not 0); sample 1 (class 0, not 1); sample 10 " in told


def test_too_few_samples_are_told(project, task):
    project.arrays("few.npz", **tasks.samples(49))
    project.arrays("enough.npz", **tasks.samples(50))

    assert score_warnings(assess(project, task, samples="few.npz")) == [
        "task: 49 samples are too few to tell a drop of 0.02. Give check.samples at least 50"
    ]
    assert not score_warnings(assess(project, task, samples="enough.npz"))


GOOD = tasks.samples(20)


@pytest.mark.parametrize(
    ("arrays", "told"),
    [
        ({"input": GOOD["image"]}, "has no array 'image'. It has: input"),
        ({"image": GOOD["image"].transpose(0, 2, 3, 1)}, "a sample is image 8x8x3, and the ONNX takes image [batch, 3"),
        ({"image": GOOD["image"][0]}, "a sample is image 8x8,"),
        ({"image": GOOD["image"][:0]}, "has 0 samples"),
        ({"image": np.zeros((10_001, 3, 8, 8), "B")}, "has 10,001 samples. Give from 1 to the limit of 10,000"),
        ({"image": GOOD["image"] * np.nan}, "sample 0 has NaN"),
        ({**GOOD, "labels": GOOD["labels"] + 1}, "sample 9 has the label 10, and the model's classes are from 0 to 9"),
        ({**GOOD, "labels": GOOD["labels"][:5]}, "differ in their number of samples: image 20, labels 5"),
        ({**GOOD, "labels": np.eye(10)[GOOD["labels"]]}, "top1 takes one class number for each sample"),
        ({**GOOD, "labels": np.array(["cat"] * 20)}, "labels in bad.npz must hold numbers"),
        ({"image": GOOD["image"], "Labels": GOOD["labels"]}, "If those are the labels, call it labels"),
        ({**GOOD, "labels": (GOOD["labels"] + 1) % 10}, "no better than guessing"),
        ({"image": GOOD["image"] * 0}, "says the same on 100% of 20 samples"),
    ],
)
def test_bad_samples_are_named(project, task, arrays, told):
    project.arrays("bad.npz", **arrays)

    assert told in refusal(project, task, samples="bad.npz")


@pytest.mark.parametrize("cut", [0, 100, -40])
def test_a_damaged_npz_is_named(project, task, cut):
    project.write("cut.npz", (project.directory / "labelled.npz").read_bytes()[:cut])

    assert "cut.npz is not an .npz of plain arrays, or is damaged" in refusal(project, task, samples="cut.npz")


@pytest.mark.parametrize(
    ("name", "is_labelled"),
    [
        (lambda index, label: f"{label}/{index}.PNG", True),
        (lambda index, label: f"{'abcdefghij'[label]}/deeper/{index}.bmp", True),
        (lambda index, label: f"{index}.png", False),
        (lambda index, label: f"images/{index}.png", False),
    ],
)
def test_a_folder_of_images(project, task, name, is_labelled):
    save_images(project.directory / "val", name=name)
    for junk in ("README.txt", ".DS_Store", "._0.png", ".thumbnails/0.png"):
        project.write(f"val/{junk}", b"junk")

    scoring = assess(project, task, samples="val").scoring

    assert (scoring.count, scoring.score, scoring.is_labelled) == (20, 1, is_labelled)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        (lambda index, label: f"{'ab'[label % 2]}/{index}.png", "2 class folders and the model has 10 classes"),
        (lambda index, label: f"{label or '.'}/{index}.png", "0.png lies beside the class folders"),
        (lambda index, label: f"{label + 1}/{index}.png", "10/19.png has the label 10"),
    ],
)
def test_folders_that_do_not_tell_the_classes(project, task, name, told):
    save_images(project.directory / "val", name=name)

    assert told in refusal(project, task, samples="val")


@pytest.mark.parametrize("size", [0, 60])
def test_an_unreadable_image_is_named(project, task, size):
    save_images(project.directory / "val")
    path = project.directory / "val/3/3.png"
    path.write_bytes(path.read_bytes()[:size])

    assert f"{path} cannot be read as an image" in refusal(project, task, samples="val")


def test_rotated_grey_and_transparent_images_give_the_same_pixels(project, task):
    grey = Image.fromarray(np.arange(0, 256, 4, dtype="B").reshape(8, 8))
    folder, turned = project.directory / "val", Image.Exif()
    folder.mkdir()
    turned[0x0112] = 6
    for mode in ("L", "LA", "RGB", "RGBA", "P"):
        grey.convert(mode).save(folder / f"{mode}.png")
    grey.rotate(90).save(folder / "turned.png", exif=turned)
    Image.fromarray(np.asarray(grey).astype("H") * 257).save(folder / "deep.png")

    values = packed(project, assess(project, task, samples="val"))

    assert values.shape == (7, 3, 8, 8)
    assert values == pytest.approx(np.broadcast_to(np.asarray(grey) / 255, values.shape))


@pytest.mark.parametrize(
    ("declared", "corner", "middle"),
    [
        ({"fit": "Stretch"}, 0, 1),
        ({"fit": "crop"}, 1, 1),
        ({"fit": "letterbox"}, 114 / 255, 1),
        ({"mean": [0.5, 0.5, 0.5], "std": "0.25"}, -2, 2),
        ({"mean": "127.5, 127.5, 127.5", "std": [63.75]}, -2, 2),
    ],
)
def test_images_are_fitted_and_scaled(project, task, declared, corner, middle):
    (project.directory / "val").mkdir()
    wide = np.zeros((16, 64), "B")
    wide[:, 16:48] = 255
    Image.fromarray(wide).save(project.directory / "val/wide.png")

    (values,) = packed(project, assess(project, task, samples={"images": "val", **declared}))

    assert (values[0, 0, 0], values[0, 4, 4]) == pytest.approx((corner, middle))


@pytest.mark.parametrize(
    ("check", "told"),
    [
        ({"min_score": 0.9}, "check.min_score: a score needs check.samples"),
        ({"samples": "labelled.npz", "min_score": 90}, "must be a number from 0 to 1"),
        ({"samples": "labelled.npz", "max_drop": "2%"}, "must be a number from 0 to 1"),
        ({"samples": "labelled.npz", "metric": "mAP"}, "must be one of top1, detections, masks, cosine"),
        ({"samples": "labelled.npz", "reference": "static.onnx"}, "has other inputs or outputs than the model"),
        ({"samples": {"fit": "crop"}}, "needs images"),
        ({"samples": {"images": "nowhere"}}, "there is no folder"),
        ({"samples": "cache"}, "has no images"),
    ],
)
def test_mistakes_in_the_declaration(project, task, check, told):
    assert told in project.mistakes({**task, "check": check})


def test_only_a_canary_is_sent_the_samples(project, task):
    declaration = project.declare({**task, "check": {"samples": "labelled.npz"}})

    def bytes_sent(**order):
        shipment = prepare(declaration.with_order(**order), Installation("trtexec", "10.3.0", []))
        return sum(path.stat().st_size for path in shipment.files.values())

    assert bytes_sent() < tasks.samples(100)["image"].nbytes < bytes_sent(takes_samples=True)


def test_an_image_that_changes_in_a_run_stops_it(project, task):
    save_images(project.directory / "val")
    declaration = project.declare({**task, "check": {"samples": "val"}})
    (project.directory / "val/3/3.png").unlink()

    with pytest.raises(FleetError, match="val has changed since this run made its plan"):
        assess_all(declaration)


def test_memory_stays_flat_from_100_to_1000_samples(project):
    project.graph("wide.onnx", {"x": [1, 4096]})
    model, peaks = {"name": "m", "onnx": "wide.onnx"}, []
    for count in (10, 100, 1000):  # the first imports the libraries
        project.arrays("wide.npz", x=np.random.default_rng(0).normal(size=(count, 4096)).astype("f"))
        declaration = project.declare({**model, "check": {"samples": "wide.npz", "metric": "top1"}})
        tracemalloc.start()
        assess_all(declaration)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[2] - peaks[1] < 900 * 4096 * 4 / 10
