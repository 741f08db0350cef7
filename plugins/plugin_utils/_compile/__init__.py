# GNU General Public License v3.0+ (see COPYING)
"""From a declaration to its release, and to the order and the files that one device gets.
It reaches no device, and does not decide which release a host should run: that is for `_delivery` and `_fleet`.
"""
