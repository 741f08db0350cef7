# GNU General Public License v3.0+ (see COPYING)
"""The agent of a device that pulls: it fetches signed orders from a store, has them done, and reports.
It builds nothing itself: it starts the same job as an order that is pushed."""
