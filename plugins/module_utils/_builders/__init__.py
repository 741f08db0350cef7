# GNU General Public License v3.0+ (see COPYING)
"""The builders, trtexec and TensorRT-RTX: one attempt to build an engine and to prove it.
Which attempt to make, and whether its engine goes live, is decided elsewhere.
"""
