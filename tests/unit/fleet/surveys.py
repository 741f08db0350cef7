"""A healthy Orin Nano's survey, to change."""

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import (
    BoardFacts,
    Installation,
    PowerMode,
    Report,
)

MODES = [PowerMode(0, "15W", "240"), PowerMode(1, "25W", "240"), PowerMode(3, "7W", "252")]


def board(**changes):
    identity = (True, "orin-nano-8gb", "8.7", 0, "36.4.3", "6.2", "12.6", "240")
    return BoardFacts(*identity, MODES[1], MODES, False, False, {"total_mib": 7620}).replace(**changes)


def survey(**changes):
    tensorrt = Installation("trtexec", "10.3.0.30", ["trtexec"], packaged=True)
    return Report(board(), tensorrt, "000001", {}, [], 0, None, {}, {}).replace(**changes)
