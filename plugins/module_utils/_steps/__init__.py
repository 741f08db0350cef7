# GNU General Public License v3.0+ (see COPYING)
"""The worker: the steps that bring a device to what an order says, each safe to repeat after a power cut.
Taking an order and reporting on it belong in _agent."""
