"""Small models of each kind that is hard to check or to convert, in ONNX's text form, with seeded weights."""

import numpy as np
import onnx
from onnx import numpy_helper

_HEADER = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]>\n'
IMAGE = "float[1,3,32,32] image"


def _head(batch=1):
    """64 places, each with a box in pixels and 6 scores, as 1x4x64 and 1x6x64."""
    return f"""
        half = Constant<value_float = 0.5>()
        centred = Sub(image, half)
        raw_boxes = Conv<strides = [4, 4]>(centred, box_weights)
        raw_scores = Conv<strides = [4, 4]>(centred, score_weights)
        flat = Constant<value_ints = [{batch}, -1, 64]>()
        flat_boxes = Reshape(raw_boxes, flat)
        flat_scores = Reshape(raw_scores, flat)
        unit_boxes = Sigmoid(flat_boxes)
        pixels = Constant<value_float = 640.0>()
        all_boxes = Mul(unit_boxes, pixels)
        box_rows = Transpose<perm = [0, 2, 1]>(all_boxes)
        all_scores = Sigmoid(flat_scores)
    """


def _best(batch=1, count=40):
    return f"""{_head(batch)}
        pairs = Flatten(all_scores)
        count = Constant<value_ints = [{count}]>()
        scores, best = TopK(pairs, count)
        places = Constant<value_int = 64>()
        labels = Div(best, places)
        place = Mod(best, places)
        last = Constant<value_ints = [2]>()
        place_rows = Unsqueeze(place, last)
        boxes = GatherND<batch_dims = 1>(box_rows, place_rows)
    """


def _suppressed(threshold):
    return f"""{_head()}
        most = Constant<value_ints = [20]>()
        overlap = Constant<value_floats = [0.5]>()
        least = Constant<value_floats = [{threshold}]>()
        kept = NonMaxSuppression<center_point_box = 1>(box_rows, all_scores, most, overlap, least)
        one = Constant<value_int = 1>()
        two = Constant<value_int = 2>()
        labels = Gather<axis = 1>(kept, one)
        place = Gather<axis = 1>(kept, two)
        boxes = Gather<axis = 1>(box_rows, place)
        scores = GatherND(all_scores, kept)
    """


# Its scores are right in FP32. In FP16 the square is infinite, and every score is 0.
_LOSING = """
    gain = Constant<value_float = 400.0>()
    lifted = Add(all_scores, gain)
    scaled = Mul(all_scores, gain)
    [square] squared = Mul(lifted, lifted)
    [ratio] shrunk = Div(scaled, squared)
    restored = Mul(shrunk, gain)
"""
_DETECTIONS = "int64[n] labels, float[1,n,4] boxes, float[n] scores"


def _quantized_layer(number):
    return f"""
        steps{number} = QuantizeLinear(layer{number}, scale, zero)
        coarse{number} = DequantizeLinear(steps{number}, scale, zero)
        mixed{number} = Conv<pads = [1, 1, 1, 1]>(coarse{number}, mixing_weights)
        layer{number + 1} = Sin(mixed{number})"""


NETWORKS = {
    "columns": f"({IMAGE}) => (float[1,10,64] y) {{ {_head()} y = Concat<axis = 1>(all_boxes, all_scores) }}",
    "rows": f"""({IMAGE}) => (float[1,64,10] y) {{ {_head()}
        joined = Concat<axis = 1>(all_boxes, all_scores)
        y = Transpose<perm = [0, 2, 1]>(joined) }}""",
    "scores_lost": f"""({IMAGE}) => (float[1,10,64] y) {{ {_head()} {_LOSING}
        y = Concat<axis = 1>(all_boxes, restored) }}""",
    "lost_in_function": f"""({IMAGE}) => (float[1,10,64] y) {{ {_head()}
        [call] restored = local.Lose(all_scores)
        y = Concat<axis = 1>(all_boxes, restored) }}
        <domain: "local", opset_import: ["" : 17]> Lose (all_scores) => (restored) {{ {_LOSING} }}""",
    "top": f"({IMAGE}) => (int64[1,40] labels, float[1,40,4] boxes, float[1,40] scores) {{ {_best()} }}",
    "top_of_two": f"""(float[2,3,32,32] image) => (int64[2,40] labels, float[2,40,4] boxes, float[2,40] scores)
        {{ {_best(2)} }}""",
    "top_four": f"({IMAGE}) => (int64[1,4] labels, float[1,4,4] boxes, float[1,4] scores) {{ {_best(count=4)} }}",
    "top_in_one": f"""({IMAGE}) => (float[1,40,6] y) {{ {_best()}
        thousand = Constant<value_int = 1000>()
        numbers = Add(labels, thousand)
        label_values = Cast<to = 1>(numbers)
        label_column = Unsqueeze(label_values, last)
        score_column = Unsqueeze(scores, last)
        y = Concat<axis = 2>(boxes, score_column, label_column) }}""",
    "top_in_pixels": f"""({IMAGE}) => (int64[1,40] labels, int32[1,40,4] corners, float[1,40] scores) {{ {_best()}
        corners = Cast<to = 6>(boxes) }}""",
    "nms": f"({IMAGE}) => ({_DETECTIONS}) {{ {_suppressed(0.8)} }}",
    "nms_of_nothing": f"({IMAGE}) => ({_DETECTIONS}) {{ {_suppressed(1.5)} }}",
    "peaks": f"""({IMAGE}) => (int64[4,n] points) {{ {_head()}
        heat = Sigmoid(raw_scores)
        highest = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(heat)
        is_peak = Equal(heat, highest)
        is_high = Greater(heat, half)
        is_point = And(is_peak, is_high)
        points = NonZero(is_point) }}""",
    "segments": """(float[1,3,96,96] image) => (int64[1,93,93] classes, uint8[1,6,93,93] mask, float[1,6,93,93] kept) {
        half = Constant<value_float = 0.5>()
        zero = Constant<value_float = 0.0>()
        centred = Sub(image, half)
        logits = Conv(centred, score_weights)
        classes = ArgMax<axis = 1, keepdims = 0>(logits)
        is_set = Greater(logits, half)
        mask = Cast<to = 2>(is_set)
        kept = Where(is_set, logits, zero) }""",
    "tied": """(float[1,1] x) => (int64[1] label) {
        levels = Constant<value_floats = [1.0, 9.0, 2.0, 3.0, 4.0, 5.0, 9.001, 6.0]>()
        logits = Mul(x, levels)
        label = ArgMax<axis = 1, keepdims = 0>(logits) }""",
    "noisy": f"""({IMAGE}) => (float[1,6,64] sound, float[1,4,64] all_boxes) {{ {_head()}
        noise = RandomNormalLike(all_scores)
        sound = Add(all_scores, noise) }}""",
    "tokens": """(int64[batch,tokens] ids, int64[batch,tokens] types, int64[batch,tokens] mask)
        => (float[batch,tokens,8] y) {
        words = Gather(word_table, ids)
        kinds = Gather(type_table, types)
        embedded = Add(words, kinds)
        last = Constant<value_ints = [2]>()
        column = Unsqueeze(mask, last)
        weights = Cast<to = 1>(column)
        y = Mul(embedded, weights) }""",
    "resized": f"""({IMAGE}, int32[2] size) => (float[1,4,h,w] y) {{
        features = Conv<strides = [4, 4]>(image, box_weights)
        leading = Constant<value_ints = [1, 4]>()
        wide = Cast<to = 7>(size)
        sizes = Concat<axis = 0>(leading, wide)
        y = Resize(features, , , sizes) }}""",
    "halved": """(float[1,samples] audio) => (float[1,kept] y, float[1,1] mean) {
        length = Shape<start = 1>(audio)
        measured = Cast<to = 1>(length)
        two = Constant<value_float = 2.0>()
        exact = Div(measured, two)
        floored = Floor(exact)
        end = Cast<to = 7>(floored)
        start = Constant<value_ints = [0]>()
        axis = Constant<value_ints = [1]>()
        cut = Slice(audio, start, end, axis)
        y = Mul(cut, two)
        total = ReduceSum(audio, axis)
        mean = Div(total, measured) }""",
    "scaled": f"""({IMAGE}) => (float[1,4,h,w] y) {{
        features = Conv<strides = [4, 4]>(image, box_weights)
        scales = Constant<value_floats = [1.0, 1.0, 1.3751, 2.4999]>()
        y = Resize<mode = "linear">(features, , scales) }}""",
    "branching": f"""({IMAGE}) => (float[1,4,8,8] y) {{
        level = ReduceMean<keepdims = 0>(image)
        dark = Constant<value_float = 0.1>()
        is_lit = Greater(level, dark)
        doubled = Add(image, image)
        y = If(is_lit) <
            then_branch = lit () => (float[1,4,8,8] seen) {{ seen = Conv<strides = [4, 4]>(doubled, box_weights) }},
            else_branch = unlit () => (float[1,4,8,8] guess) {{ guess = Conv<strides = [4, 4]>(image, box_weights) }}
        > }}""",
    "tiny_factor": f"""({IMAGE}) => (float[1,4,8,8] y) {{
        features = Conv<strides = [4, 4]>(image, box_weights)
        gain = Constant<value_float = 5000.0>()
        raised = Mul(features, gain)
        million = Constant<value_float = 1000000.0>()
        y = Div(raised, million) }}""",
    "deeply_quantized": f"""({IMAGE}) => (float[1,3,32,32] y) {{
        scale = Constant<value_float = 0.1>()
        zero = Constant<value = int8 {{0}}>()
        layer0 = Identity(image)
        {"".join(map(_quantized_layer, range(6)))}
        y = Identity(layer6) }}""",
    "quantized_in_function": f"""({IMAGE}) => (float[1,4,8,8] y) {{
        coarse = local.Quantize(image)
        y = Conv<strides = [4, 4]>(coarse, box_weights) }}
        <domain: "local", opset_import: ["" : 17]> Quantize (x) => (out) {{
            scale = Constant<value_float = 0.01>()
            zero = Constant<value = int8 {{0}}>()
            steps = QuantizeLinear(x, scale, zero)
            out = DequantizeLinear(steps, scale, zero) }}""",
    "plugin": f"""({IMAGE}) => (int32[1,1] count, float[1,20,4] boxes, float[1,20] scores, int32[1,20] labels) {{
        {_head()}
        score_rows = Transpose<perm = [0, 2, 1]>(all_scores)
        count, boxes, scores, labels = EfficientNMS_TRT<background_class = -1, box_coding = 1, iou_threshold = 0.5,
            max_output_boxes = 20, plugin_version = "1", score_activation = 0, score_threshold = 0.25
        >(box_rows, score_rows) }}""",
    # With a mask of ones every place is hidden, and the softmax gives NaN.
    "padded": f"""({IMAGE}, bool[1,1,64] is_pad) => (float[1,6,64] y) {{ {_head()} {_LOSING}
        hidden = Constant<value_float = -inf>()
        logits = Where(is_pad, hidden, flat_scores)
        weights = Softmax(logits)
        y = Mul(weights, restored) }}""",
    "masked": f"""({IMAGE}, int32[1,1,64] is_pad) => (float[1,6,64] y) {{ {_head()}
        pad = Cast<to = 1>(is_pad)
        one = Constant<value_float = 1.0>()
        keep = Sub(one, pad)
        seen = Mul(all_scores, keep)
        bias = Constant<value_floats = {list(map(float, range(64)))}>()
        y = Add(seen, bias) }}""",
    "negative": f"({IMAGE}) => (float[1,3,32,32] y) {{ flipped = Neg(image) y = Relu(flipped) }}",
    "pixels": f"""({IMAGE}) => (float[1,3,32,32] y) {{
        mean = Constant<value_float = 128.0>()
        centred = Sub(image, mean)
        y = Relu(centred) }}""",
    "half_pixels": f"""({IMAGE}) => (float[1,3,32,32] y, float[1,3,32,32] plain) {{
        mean = Constant<value_float = 128.0>()
        centred = Sub(image, mean)
        y = Relu(centred)
        plain = Neg(image) }}""",
    "half_silent": f"""({IMAGE}) => (float[1,3,32,32] y, uint8[1,3,32,32] found, float[2] anchors) {{
        grown = Exp(image)
        y = Tanh(grown)
        bright = Constant<value_float = 100.0>()
        is_bright = Greater(image, bright)
        found = Cast<to = 2>(is_bright)
        anchors = Constant<value_floats = [1.0, 1.0]>() }}""",
    "norm": f"""({IMAGE}) => (float[1,4,8,8] y) {{
        features = Conv<strides = [4, 4]>(image, box_weights)
        gain = Constant<value_float = 0.0001>()
        faint = Mul(features, gain)
        [square] squares = Mul(faint, faint)
        axis = Constant<value_ints = [1]>()
        [sum] total = ReduceSum(squares, axis)
        [root] length = Sqrt(total)
        y = Div(faint, length) }}""",
    "layer_norm": f"""({IMAGE}) => (float[1,4,8,8] y) {{
        features = Conv<strides = [4, 4]>(image, box_weights)
        squares = Mul(features, features)
        variance = ReduceMean<axes = [1]>(squares)
        epsilon = Constant<value_float = 0.00001>()
        lifted = Add(variance, epsilon)
        spread = Sqrt(lifted)
        y = Div(features, spread) }}""",
    "sliced": f"""({IMAGE}) => (float[1,c,8,8] y) {{
        [head_conv] features = Conv<strides = [4, 4]>(image, box_weights)
        [head_shape] channels = Shape<start = 1, end = 2>(features)
        [head_real] real = Cast<to = 1>(channels)
        two = Constant<value_float = 2.0>()
        [head_half] halved = Div(real, two)
        [head_end] end = Cast<to = 7>(halved)
        zero = Constant<value_ints = [0]>()
        axis = Constant<value_ints = [1]>()
        [head_slice] y = Slice(features, zero, end, axis) }}""",
    "lookup": "(int32[1,4] ids) => (float[1,4,8] y) { y = Gather(word_table, ids) }",
    "bfloat": """(bfloat16[1,4,100] x) => (bfloat16[1,4,8] y) {
        table = Cast<to = 16>(word_table)
        product = MatMul(x, table)
        two = Constant<value = bfloat16 {16384}>()
        y = Mul(product, two) }""",
    "unknown": f"""({IMAGE}) => (float[1,3,32,32] y) {{ y = Frobnicate(image) }}""",
    "large": """(float[1,1,600,600] image) => (float[1,3,600,600] y) { y = Conv(image, pixel_weights) }""",
}
_WEIGHTS = {
    "box_weights": (4, 3, 4, 4),
    "score_weights": (6, 3, 4, 4),
    "pixel_weights": (3, 1, 1, 1),
    "word_table": (100, 8),
    "type_table": (2, 8),
    "mixing_weights": (3, 3, 3, 3),
}
_SHAPES = {
    "tokens": dict.fromkeys(("ids", "types", "mask"), {"min": "1x1", "opt": "2x16", "max": "4x32"}),  # noqa: RUF024
    "resized": {"size": {"min": "4x4", "opt": "16x24", "max": "32x32"}},
    "halved": {"audio": {"min": "1x100", "opt": "1x70002", "max": "1x80000"}},
}


def write(directory, name, **options):
    """Saves the network, and returns its declaration."""
    model, random = onnx.parser.parse_model(f"{_HEADER}{name} {NETWORKS[name]}"), np.random.default_rng(0)
    for weights, shape in _WEIGHTS.items():
        if weights in NETWORKS[name]:
            model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.5, shape).astype("f"), weights))
    directory.mkdir(parents=True, exist_ok=True)
    onnx.save(model, directory / f"{name}.onnx")
    shapes = {"shapes": _SHAPES[name]} if name in _SHAPES else {}
    check = {"seed": 1} if "QuantizeLinear" in NETWORKS[name] else True  # for those, true asks for samples
    return {"name": name, "onnx": f"{name}.onnx", "precision": "fp16", "check": check, **shapes, **options}


# As Ultralytics' exporter writes it: Python's str() of each value.
POSE_METADATA = {
    "author": "Ultralytics",
    "version": "8.3",
    "task": "pose",
    "stride": "32",
    "batch": "1",
    "imgsz": "[8, 8]",
    "names": "{0: 'péon'}",
    "kpt_shape": "[17, 3]",
    "end2end": "False",
    "args": "{'nms': False, 'opset': None}",
}


def yolo(path, shape=(1, 3, 8, 8), **changes):
    """Nothing of a YOLO but its input and its metadata. A change to None drops that entry."""
    images, output = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in ("images", "output0")
    )
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["images"], ["output0"])], "yolo", [images], [output])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.helper.set_model_props(model, {name: text for name, text in {**POSE_METADATA, **changes}.items() if text})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
