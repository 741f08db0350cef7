#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _set_holds
short_description: Release TensorRT's packages for an upgrade of JetPack, or hold them again
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
