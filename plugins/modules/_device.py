#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _device
short_description: Run one of the collection's modules, with its connection defaults
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
