# GNU General Public License v3.0+ (see COPYING)
"""ONNX's operators, by what they do to precision, order and shape."""

from __future__ import annotations

QUANTIZING = {"QuantizeLinear", "DequantizeLinear"}
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
MEASURING = {"Shape", "Size"}
# Sums of many products: where the time goes, and so where FP16 pays.
WEIGHTED = {"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN", "Attention"}
RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice", "Split"}
GATHERING = {"Gather", "GatherElements", "GatherND"}
# Their outputs contain their inputs' values, and nothing else.
MOVING = {
    *RESHAPING,
    *GATHERING,
    *("Concat", "Pad", "Where", "Compress", "ScatterND", "ScatterElements", "DepthToSpace", "SpaceToDepth", "Dropout"),
}
# They round nothing.
EXACT = {*MOVING, "Relu", "Abs", "Neg", "Clip", "Max", "Min", "MaxPool", "ReduceMax", "ReduceMin", "TopK"}

ROUNDING = {"Floor", "Ceil", "Round"}
# The operand whose largest values win. Among equals, each implementation has its own favourite.
CHOOSING = {"TopK": 0, "ArgMax": 0, "ArgMin": 0, "Hardmax": 0, "NonMaxSuppression": 1}
COMPARING = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"}
# The least change in a value can make their result jump.
DECIDING = {*ROUNDING, *CHOOSING, *COMPARING, "Sign", "Mod", "ThresholdedRelu", "Shrink", "NonZero", "Unique"}
# They give as many rows as they find.
FINDING = {"NonMaxSuppression", "NonZero", "Unique", "Compress"}

# The operands whose values decide the shape of the result.
SHAPE_OPERANDS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Pad", "TopK", "OneHot", "Split", "Upsample", "AffineGrid"), (1,)),
    "ConstantOfShape": (0,),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
    "Range": (0, 1, 2),
}
# What TensorRT can do with a shape before an inference starts.
SHAPE_ARITHMETIC = {
    *RESHAPING,
    *ROUNDING,
    *COMPARING,
    *("Concat", "Gather", "Cast", "CastLike", "Where", "Not", "And", "Or", "Clip", "Min", "Max", "Abs", "Neg"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sqrt", "Reciprocal"),
    *("ReduceMax", "ReduceMin", "ReduceSum", "ReduceProd"),
}
