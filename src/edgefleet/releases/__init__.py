"""What the command reads from the release log, and the entries that it brings home from a job elsewhere.

The log's format, and all that is decided by it, belong to plugin_utils/_fleet.
"""
