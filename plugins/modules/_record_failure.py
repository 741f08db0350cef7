#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _record_failure
short_description: Record that a host's turn has failed
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
