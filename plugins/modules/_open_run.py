#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _open_run
short_description: Read a run's policy, and check the declarations
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
