#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _start_turn
short_description: Carry out a host's plan, up to the start of its job
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
