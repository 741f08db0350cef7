# GNU General Public License v3.0+ (see COPYING)
"""A model's score on samples, and the INT8 model that the controller makes. Files go by digest."""

from __future__ import annotations

from dataclasses import field

from .codec import OpenEnum, Record
from .reference import Reference


class Metric(OpenEnum):
    TOP1 = "top1"
    DETECTIONS = "detections"
    MASKS = "masks"
    COSINE = "cosine"


class Fit(OpenEnum):
    LETTERBOX = "letterbox"
    STRETCH = "stretch"
    CROP = "crop"


class Part(OpenEnum):
    ALL = "all"
    CALIBRATION = "calibration"
    HELD_OUT = "held out"


class Samples(Record):
    """Samples as they are declared: an .npz, or a folder of images."""

    digest: str  # for a folder, the digest of its images' names and digests
    fit: Fit | None = None  # None for an .npz
    mean: list[float] = field(default_factory=list)
    std: list[float] = field(default_factory=list)
    part: Part = Part.ALL


class Layout(OpenEnum):
    """How the answer for one sample is laid out in the outputs."""

    LABELS = "labels"  # a class for each place, of which a classifier has one
    CLASSES_FIRST = "classes first"  # a score for each class and place
    CLASSES_LAST = "classes last"
    FOREGROUND = "foreground"  # one score for each place
    ROWS = "rows"  # each row has a box, its score and its class
    COLUMNS = "columns"  # the boxes, their scores and perhaps their classes, as outputs of their own
    HEAD = "head"  # Ultralytics' before NMS: a plane for each of a box's four numbers, and for each class
    OBJECTNESS_HEAD = "objectness head"  # YOLOv5's: rows of a box, its objectness and a score for each class
    VALUES = "values"


class Reading(Record):
    """How to read the answers from a model's outputs, and score them."""

    metric: Metric
    layout: Layout
    outputs: list[str]
    classes: int = 0  # 0 where the outputs do not tell
    width: int = 0  # the numbers that describe one box
    columns: list[int] = field(default_factory=list)  # in a row: the box's first corner, its score and its class
    are_centred: bool = False  # a box is its centre and its size, and not two corners
    threshold: float = 0  # the score that divides the foreground from the background


class Feed(Record):
    """Samples as an engine takes them."""

    inputs: dict[str, str]  # by input, a file of its values in the ONNX's type, a sample after the other
    shapes: dict[str, list[int]]  # of one call, with ``batch`` samples
    batch: int
    profile: int
    truths: str  # a file of each sample's name and right answer


class Scoring(Record):
    """The scores that the controller has measured, against which an engine is checked."""

    reading: Reading
    count: int
    is_labelled: bool
    score: float  # of the ONNX, by onnxruntime
    reference_score: float | None  # of the float model. None if the model came quantized without one
    is_float_model: bool
    feed: Feed | None = None  # only a canary gets it
    warnings: list[str] = field(default_factory=list)

    @property
    def telling_score(self) -> float | None:
        """The score, or None where it is only the float model's agreement with itself."""
        return None if self.is_float_model and not self.is_labelled else self.score

    def files(self) -> set[str]:
        return {*self.feed.inputs.values(), self.feed.truths} if self.feed else set()


class Quantized(Record):
    """The INT8 model that the controller has made. With a ``refusal`` it has no files, so only a fallback is built."""

    score: float
    onnx: str | None = None
    float_layers: list[str] = field(default_factory=list)
    refusal: str | None = None
    warnings: list[str] = field(default_factory=list)
    reference: Reference = field(default_factory=Reference)

    def files(self) -> set[str]:
        digests = self.reference.files()
        if self.onnx:
            digests.add(self.onnx)
        return digests


class Score(Record):
    """The score of a model that is about to go live, beside that of the live one."""

    model: str
    metric: Metric
    samples: int
    score: float | None  # None while only an engine can tell
    reference_score: float | None
    previous_score: float | None

    def line(self) -> str:
        score = "is scored by the canary" if self.score is None else f"{self.score:.3f}"
        beside = []
        if self.score is not None and self.reference_score not in (None, self.score):
            beside.append(f"float {self.reference_score:.3f}")
        if self.previous_score is not None:
            beside.append(f"the version before {self.previous_score:.3f}")
        line = f"{self.model}: {self.metric} {score} on {self.samples} samples"
        return f"{line} ({', '.join(beside)})" if beside else line
