#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _send_ahead
short_description: Send a host of the next wave its files, while this wave builds
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
