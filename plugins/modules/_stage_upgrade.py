#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _stage_upgrade
short_description: Fetch what an upgrade needs, while the device still serves
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
