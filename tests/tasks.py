"""A small classifier that can do its task, with samples for it."""

import numpy as np
import onnx
from onnx import numpy_helper

CLASSES, SIZE = 10, 8
_PATTERNS = np.random.default_rng(0).uniform(0.1, 0.9, (CLASSES, 3, SIZE, SIZE)).astype("f")
_PATTERNS[:, 0] = 0.5  # the first channel tells nothing
SHAPES = {"image": {"min": "1x3x8x8", "opt": "1x3x8x8", "max": "16x3x8x8"}}
_GRAPH = """<ir_version: 8, opset_import: ["" : {opset}]>
task (float[{batch},3,8,8] image) => (float[{batch},10] {output}) {{
    [first] passed = Conv(image, same)
    stretched = Mul(passed, stretch)
    [second] restored = Conv(stretched, shrink)
    flat = Flatten(restored)
    [match] likeness = Gemm<transB = 1>(flat, patterns, offsets)
    [head] {output} = MatMul(likeness, order)
}}"""


def classifier(path, *, batch="batch", output="logits", opset=17, outlier=1, swapped=0):
    """With an ``outlier``, one channel so dwarfs the others that the layer `second` cannot be in INT8."""
    model = onnx.parser.parse_model(_GRAPH.format(batch=batch, output=output, opset=opset))
    stretch, patterns = np.array([outlier, 1, 1]), _PATTERNS.reshape(CLASSES, -1) - 0.5
    order = [*reversed(range(swapped)), *range(swapped, CLASSES)]
    weights = {
        "same": np.eye(3).reshape(3, 3, 1, 1),
        "stretch": stretch.reshape(3, 1, 1),
        "shrink": np.diag(1 / stretch).reshape(3, 3, 1, 1),
        "patterns": patterns,
        "offsets": -0.5 * patterns.sum(1) - 0.5 * (patterns**2).sum(1),
        "order": np.eye(CLASSES)[order],
    }
    model.graph.initializer.extend(numpy_helper.from_array(each.astype("f"), name) for name, each in weights.items())
    onnx.save(model, path)


def samples(count, seed=1):
    labels = np.arange(count) % CLASSES
    noise = np.random.default_rng(seed).normal(0, 0.05, (count, 3, SIZE, SIZE))
    return {"image": (_PATTERNS[labels] + noise).clip(0, 1).astype("f"), "labels": labels}


def write_task(directory, count=100, **network):
    """Returns the model's declaration, in FP32 and with no check."""
    classifier(directory / "task.onnx", **network)
    np.savez(directory / "labelled.npz", **samples(count))
    calibration = samples(count, seed=2)["image"]
    np.savez(directory / "calibration.npz", image=calibration)
    np.savez(directory / "scaled.npz", image=calibration * 255)
    return {"name": "task", "onnx": "task.onnx", **({} if "batch" in network else {"shapes": SHAPES})}
