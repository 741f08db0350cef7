# GNU General Public License v3.0+ (see COPYING)
"""Send only what changed: where a file's tensors lie, the delta between two files, and which pairs get one.
The format, and the code with which a device applies a delta, are in `module_utils/_system/delta.py`.
"""
