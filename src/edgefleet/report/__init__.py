"""The fleet's facts as rows, and what is made of them: the page, CSV, JSON and Prometheus' gauges.

It reads the facts and the release log. It asks no device, and decides nothing.
"""
