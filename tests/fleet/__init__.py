"""Fleets in one process: the real `assign`, loop and log, with devices that cost nothing."""
