#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _uninstall
short_description: Take a device out of service
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
