# GNU General Public License v3.0+ (see COPYING)
"""What is known of each version of TensorRT: trtexec's flags, logs and files, and the Debian packages.
Building and proving an engine with it belongs in `_builders`.
"""
