# GNU General Public License v3.0+ (see COPYING)
"""A device's engine store on disk, written so that the power may fail between any two writes.
What to build or to switch is not decided here: that is for _engines and _steps."""
