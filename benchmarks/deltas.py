"""What a new version of a real model costs on the wire, and a run with nothing to do."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from tests.links import linked
from tests.site import CHECKOUT, STORE, Site

from .fleets import FIRST, fleet_of, variables
from .measuring import Row, nothing_to_do, ratio, run

_VERSIONS = CHECKOUT / ".cache" / "zoo" / "versions"
_SLOW_LINK = 1e6


class _Cost(NamedTuple):
    bytes: int  # both ways
    seconds: float


def _send(site: Site, model: Path, rate: float = float("inf")) -> _Cost:
    """Over the project's own file. The job fails at once, since the board counts as too hot: no build is wanted."""
    declared = shutil.copyfile(model, site.directory / "model.onnx")
    with linked(site, FIRST, rate=rate) as link:
        seconds = run(site, "send", *variables(onnx=str(declared))).seconds
    site.on(FIRST, "test", "-f", f"{STORE}/private/files/{hashlib.sha256(model.read_bytes()).hexdigest()}")
    return _Cost(link.sent + link.received, seconds)


def _begin_with(site: Site, model: Path) -> None:
    site.on(FIRST, "rm", "-rf", STORE)
    shutil.rmtree(site.environment["EDGEFLEET_CACHE"], ignore_errors=True)
    _send(site, model)


def _share(work: str, sent: int, against: str, its_bytes: int) -> Row:
    return Row(work, against, f"**{sent / its_bytes:.2g}** ({sent:,} bytes, {its_bytes:,} bytes)")


def _with_a_note(model: Path, target: Path) -> Path:
    loaded = onnx.load(model)
    loaded.metadata_props.add(key="version", value="2")
    onnx.save(loaded, target)
    return target


def _changed_bytes(first: Path, second: Path) -> int:
    old, new = ({tensor.raw_data for tensor in onnx.load(path).graph.initializer} for path in (first, second))
    return sum(map(len, new - old))


def _zstd_bytes(first: Path, second: Path) -> int:
    command = ["zstd", "-19", "--quiet", "--stdout", f"--patch-from={first}", str(second)]
    return len(subprocess.run(command, capture_output=True, check=True).stdout)


def small_deltas() -> Iterator[Row]:
    first, second = (_VERSIONS / f"retrained-{number}.onnx" for number in (1, 2))
    with fleet_of(1, 1) as site:
        site.fleet.fault(FIRST, "hot")
        _begin_with(site, first)
        sent = _send(site, _with_a_note(first, site.directory / "noted.onnx")).bytes
        yield _share("ResNet-18 with other metadata", sent, "the file", first.stat().st_size)
        _begin_with(site, first)
        sent = _send(site, second).bytes
        yield _share("ResNet-18 with its head retrained", sent, "the changed tensors", _changed_bytes(first, second))


def fine_tune() -> Iterator[Row]:
    first, second = (_VERSIONS / f"fine_tuned-{number}.onnx" for number in (1, 2))
    with fleet_of(1, 1) as site:
        site.fleet.fault(FIRST, "hot")
        whole = _send(site, second, _SLOW_LINK)
        _begin_with(site, first)
        delta = _send(site, second, _SLOW_LINK)
    yield ratio("DistilBERT fine-tuned, at 1 MB/s", delta.seconds, "sending the file", whole.seconds)
    yield _share("Its bytes", delta.bytes, "`zstd -19 --patch-from`", _zstd_bytes(first, second))


def idle_bytes() -> Iterator[Row]:
    with fleet_of(1, 5) as site, linked(site, FIRST) as link:
        run(site, "rebuild_engines")
        link.sent = link.received = 0
        nothing_to_do(site)
        yield Row(
            "Nothing to do, one host, 5 models: bytes both ways", "", f"**{(link.sent + link.received) / 1e3:.1f} kB**"
        )
