# GNU General Public License v3.0+ (see COPYING)
"""The records that travel between the controller and a device, or that both read, and their codec.
They do no I/O, and import only each other and _errors."""
