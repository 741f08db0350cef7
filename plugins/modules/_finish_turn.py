#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _finish_turn
short_description: Follow a host's job, and write its facts
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
