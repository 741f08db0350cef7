# GNU General Public License v3.0+ (see COPYING)
"""Send only what changed: where a file's tensors lie, the delta between two files, and which pairs get one."""
