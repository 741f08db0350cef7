#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _rollout
short_description: One step of the collection's playbooks
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
