# GNU General Public License v3.0+ (see COPYING)
"""The tiny models that the doctor builds."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

_GRAPHS = {
    "fp16": """(float[1,3,16,16] image) => (float[1,8,4,4] y) {
        features = Conv<strides = [4, 4]>(image, filters)
        y = Tanh(features) }""",
    "dynamic_shapes": """(float[batch,3,height,width] image) => (float[batch,8,rows,columns] y) {
        features = Conv<strides = [4, 4]>(image, filters)
        y = Tanh(features) }""",
    "nms": """(float[1,3,16,16] image) => (int64[n,3] kept) {
        half = Constant<value_float = 0.5>()
        centred = Sub(image, half)
        features = Conv<strides = [4, 4]>(centred, filters)
        shape = Constant<value_ints = [1, 8, 16]>()
        flat = Reshape(features, shape)
        unit = Sigmoid(flat)
        corners, scores = Split<axis = 1>(unit)
        boxes = Transpose<perm = [0, 2, 1]>(corners)
        most = Constant<value_ints = [5]>()
        overlap = Constant<value_floats = [0.5]>()
        least = Constant<value_floats = [0.6]>()
        kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least) }""",
}


def doctor_model(name: str) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {name} {_GRAPHS[name]}')
    filters = np.random.default_rng(0).normal(0, 0.25, (8, 3, 4, 4)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(filters, "filters"))
    return bytes(model.SerializeToString())
