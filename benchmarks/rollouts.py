"""What the collection adds to builds of 60 s."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator

from tests.links import linked
from tests.site import Site, pad_model

from .fleets import AT_ONCE, FIRST, declared, fleet_of, variables
from .measuring import Row, ratio, run

_BUILD_SECONDS = 60
_BYTES, _RATE = 200_000_000, 10_000_000


def _roll_out(site: Site, *arguments: str) -> tuple[float, list[float]]:
    """How long it took and, for each wave, the longest that one of its hosts was in trtexec."""
    for host in site.fleet.names:
        site.fleet.fault(host, f"slow-build={_BUILD_SECONDS}")
    started, done = time.time(), run(site, "rebuild_engines", *arguments)
    longest: dict[str, float] = {}
    for host, wave in set(re.findall(r"^\[(\S+)\] (canary|wave \d+) \|", done.output, re.MULTILINE)):
        seconds = sum(
            call["end"] - call["start"] for call in site.fleet.calls(host, "trtexec") if call["start"] > started
        )
        longest[wave] = max(seconds, longest.get(wave, 0))
    return done.seconds, list(longest.values())


def rollout() -> Iterator[Row]:
    with fleet_of(20, 1) as site:
        run(site, "rebuild_engines", *AT_ONCE)
        seconds, waves = _roll_out(site, *variables(trt_engines_force=True))
    yield ratio("A rollout to 20 hosts, builds of 60 s", seconds, "60 s for each wave", len(waves) * _BUILD_SECONDS)


def rollout_with_files() -> Iterator[Row]:
    with fleet_of(20, 1) as site, contextlib.ExitStack() as links:
        pad_model(site.directory / "m0.onnx", site.directory / "large.onnx", _BYTES)
        for host in site.fleet.names:
            links.enter_context(linked(site, host, rate=_RATE))
        run(site, "rebuild_engines", *AT_ONCE)
        model = {**declared(1)[0], "onnx": "large.onnx", "check": False}
        seconds, waves = _roll_out(site, *variables(trt_engines_models=[model]))
    work = "The same with 200 MB to send, at 10 MB/s a host"
    yield ratio(work, seconds, "60 s for each wave, and one transfer", len(waves) * _BUILD_SECONDS + _BYTES / _RATE)
    # The stand-in needs more than its 60 s for so large a model.
    yield ratio(
        "The same", seconds, "each wave's longest time in trtexec, and one transfer", sum(waves) + _BYTES / _RATE
    )


def downtime() -> Iterator[Row]:
    with fleet_of(1, 1) as site:
        site.add_application(FIRST)
        _roll_out(site, *variables(trt_engines_stop_services=["app"]))
        calls = [call for call in site.fleet.calls(FIRST, "systemctl") if any("app" in each for each in call["argv"])]
        stopped, started = (next(call for call in calls if verb in call["argv"]) for verb in ("stop", "start"))
        runs = [call for call in site.fleet.calls(FIRST, "trtexec") if call["start"] > stopped["start"]]
    down, needed = started["end"] - stopped["start"], sum(call["end"] - call["start"] for call in runs)
    yield ratio("`trt_engines_stop_services` are down", down, "the time in trtexec, building and proving", needed)
