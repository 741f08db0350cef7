# GNU General Public License v3.0+ (see COPYING)
"""Read, convert and run an ONNX, and compute the reference that its engine is compared with.
Its libraries are slow to load: other packages import only `findings` and `skeleton` before a computation needs more.
"""
