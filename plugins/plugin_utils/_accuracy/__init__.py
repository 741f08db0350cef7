# GNU General Public License v3.0+ (see COPYING)
"""Read samples, score an ONNX on them, and quantize it to INT8.
It builds on `_onnx`, whose libraries are slow to load: only `findings` may be imported before a computation needs more.
"""
