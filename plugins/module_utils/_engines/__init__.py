# GNU General Public License v3.0+ (see COPYING)
"""The decisions about engines: which are stale, what to try next, and what is rejected.
Nothing here does I/O, so the controller can decide as a device would."""
