#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: _open_wave
short_description: Choose the next canaries, or open the wave of this batch
extends_documentation_fragment: [edgefleet.jetson.attributes.private]
"""
