"""One large file to one device."""

from __future__ import annotations

import shlex
import subprocess
import time
from collections.abc import Iterator

from tests.links import connection_of, linked
from tests.site import STORE, Site, pad_model

from .fleets import FIRST, fleet_of, variables
from .measuring import Row, Run, ratio, run, side_by_side

_BYTES = 500_000_000


def _start_job(site: Site, size: int = _BYTES, *, afresh: bool = True, ok: bool = True) -> Run:
    """Until the job has started. It then fails at once, since the board counts as too hot: no build is wanted."""
    if afresh:
        site.on(FIRST, "find", STORE, "-size", "+10M", "-delete", check=False)
    return run(site, "send", *variables(onnx=str(site.directory / f"{size}.onnx")), ok=ok)


def _scp(site: Site, port: int) -> Run:
    host = connection_of(site, FIRST)
    login = ["-i", host["ansible_ssh_private_key_file"], "-P", str(port), *shlex.split(host["ansible_ssh_common_args"])]
    started = time.monotonic()
    subprocess.run(["scp", "-q", *login, site.directory / f"{_BYTES}.onnx", "root@127.0.0.1:/opt/copy"], check=True)
    seconds = time.monotonic() - started
    site.on(FIRST, "rm", "/opt/copy")
    return Run(seconds)


def _against_scp(work: str, site: Site, port: int, times: int) -> Row:
    contenders = {
        "lacking": lambda: _start_job(site),
        "there": lambda: _start_job(site, afresh=False),
        "scp": lambda: _scp(site, port),
    }
    found = side_by_side(contenders, times)
    added = found["lacking"].seconds - found["there"].seconds
    return ratio(work, added, "`scp` of the same file", found["scp"].seconds)


def transfer() -> Iterator[Row]:
    with fleet_of(1, 1) as site:
        site.fleet.fault(FIRST, "hot")
        for size in (_BYTES // 10, _BYTES):
            pad_model(site.directory / "m0.onnx", site.directory / f"{size}.onnx", size)
            _start_job(site, size)  # the controller reads and hashes a file once
        yield _against_scp("500 MB to one device", site, connection_of(site, FIRST)["ansible_port"], 5)
        with linked(site, FIRST, round_trip=0.1) as link:
            yield _against_scp("The same with 100 ms of round trip", site, link.port, 1)
        with linked(site, FIRST) as link:
            large = _start_job(site)
            yield Row("Bytes on the wire", "the file's size", f"**{link.sent / _BYTES:.3f}**")
            link.cut_at = link.sent + _BYTES * 0.8
            _start_job(site, ok=False)
            link.sent, link.cut_at = 0, float("inf")
            _start_job(site, afresh=False)
            yield Row("Bytes sent again after a cut at 80%", "the file's size", f"**{link.sent / _BYTES:.3f}**")
        small = _start_job(site, _BYTES // 10)
    memory = f"**{large.peak_mib / small.peak_mib:.2f}** ({large.peak_mib:.0f} MiB, {small.peak_mib:.0f} MiB)"
    yield Row("The controller's largest process, sending 500 MB", "that sending 50 MB", memory)
