#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _validate
short_description: Check a host's declaration, with no connection
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
