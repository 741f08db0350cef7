# GNU General Public License v3.0+ (see COPYING)
"""Delivery through a store that devices pull from: signed orders go in, and signed reports come out.
Nothing here connects to a device. The device's side is in module_utils/_agent/pulling."""
