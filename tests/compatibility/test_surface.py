import subprocess
import sys
from pathlib import Path

from tests.site import CHECKOUT

IN_NO_MANUAL = {"python Progress.parse", "python HostOutcome.from_artifact"}


def surface(checkout):
    script = Path(__file__).with_name("surface.py")
    return set(subprocess.check_output([sys.executable, script, checkout], text=True).splitlines())


def test_every_public_name_of_the_first_release_is_there_and_nothing_more_is_required(released):
    old, new = surface(released), surface(CHECKOUT)
    for line in (
        "module edgefleet.jetson.trt_engines option models check max_latency_ms",
        "module edgefleet.jetson.nvpmodel returns previous_mode",
        "filter edgefleet.jetson.trtexec_args option version (required)",
        "role rollout variable rollout_max_in_flight defaults to 25",
        "edgefleet rebuild --limit",
        "python Project.status takes limit by name",
    ):
        assert line in old
    assert sorted(old - new - IN_NO_MANUAL) == []
    newly_required = [line for line in new - old if line.endswith("(required)")]
    assert [line for line in newly_required if line.partition(" option ")[0].partition(" takes ")[0] in old] == []
