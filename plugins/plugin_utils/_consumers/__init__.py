# GNU General Public License v3.0+ (see COPYING)
"""What DeepStream, Triton and Ultralytics expect of an engine, checked against the declared model.
It works on text that it is given: it opens no file, and imports no other package of `plugin_utils`.
"""
