#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _doctor
short_description: Try the collection's beliefs on a board
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
