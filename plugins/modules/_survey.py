#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _survey
short_description: Survey a host, and plan its turn
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
