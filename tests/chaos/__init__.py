"""Seeded histories of a device's bad days, checked by a simple model. See docs/contributing/evidence.md."""
