#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _plan_fleet
short_description: Decide on rings, hold-backs and the targets of a rollback
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
