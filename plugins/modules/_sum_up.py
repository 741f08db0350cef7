#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _sum_up
short_description: Print a run's summary, and leave its artifacts
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
