"""What the command reads from the release log, and brings to it."""
