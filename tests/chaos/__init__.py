"""Seeded histories of a device's bad days, held against a simple model. docs/recovery.md has the method."""
