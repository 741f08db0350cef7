# GNU General Public License v3.0+ (see COPYING)
"""The device's answers to the controller: it surveys the device, takes orders, starts the worker and reports.
The steps of a job belong in _steps, which imports this package and is never imported by it."""
