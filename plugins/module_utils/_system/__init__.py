# GNU General Public License v3.0+ (see COPYING)
"""The operating system: files, processes, systemd, apt and HTTP, with the standard library alone.
It imports nothing of the collection but `_errors` and `_contract`.
"""
