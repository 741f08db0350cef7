"""What runs on a virtual device, under the machine's own Python and with nothing from the product.

Stand-ins start thousands of times in a test run, so those on the hot path import no re, json, typing or dataclasses.
"""
