#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _ask_busy
short_description: Fail if the device is busy
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
