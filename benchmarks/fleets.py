"""The fleets that are measured, and what is observed of them beside time."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.site import Site
from tests.virtual_fleet import models

# For every contender alike. The connections stay open while the others take their turns.
_SSH = {
    "ANSIBLE_PIPELINING": "true",
    "ANSIBLE_SSH_ARGS": "-C -o ControlMaster=auto -o ControlPersist=600s",
    "ANSIBLE_FORKS": "5",
}
FIRST = "orin-000"
AT_ONCE = ("-f", "10", "-e", json.dumps({"rollout_waves": ["100%"], "rollout_max_in_flight": 100}))


def declared(count: int) -> list[dict[str, Any]]:
    return [{"name": f"m{index}", "onnx": f"m{index}.onnx", "precision": "fp16"} for index in range(count)]


def variables(**values: Any) -> tuple[str, str]:
    return "-e", json.dumps(values)


@contextlib.contextmanager
def fleet_of(hosts: int, model_count: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="edgefleet-bench-", dir="/var/tmp") as directory:
        site = Site.up(directory, {f"orin-{index:03d}": "orin-nano-jp6.2" for index in range(hosts)})
        try:
            site.environment.update(_SSH)
            for index in range(50):
                models.tiny(site.directory / f"m{index}.onnx", seed=index, static=True)
            site.declare(
                trt_engines_project_dir=directory,
                trt_engines_models=declared(model_count),
                jetson_power_mode="MAXN_SUPER",
                jetson_power_lock_clocks=True,
                tensorrt_version="10.3",
            )
            yield site
        finally:
            site.fleet.down()


def clone(site: Site, directory: str) -> None:
    """Give every device what the first one built. Only the run with nothing to do is measured on these."""
    first, *others = site.fleet.names
    with tempfile.TemporaryFile(dir=site.directory) as archive:
        subprocess.run(site.fleet.command(first, ["tar", "-cP", directory]), stdout=archive, check=True)
        for host in others:
            archive.seek(0)
            subprocess.run(
                site.fleet.command(host, ["tar", "-xP", "--warning=no-timestamp"]), stdin=archive, check=True
            )


def count_calls(site: Site, work: Callable[[], object]) -> int:
    before, wire = dict(site.environment), site.tap()
    work()
    site.environment = before
    return len(list(wire.glob("*.sent")))


def forget(prefix: list[str], path: str | Path) -> None:
    """Drop a file from the page cache: what is there afterwards has been read again."""
    subprocess.run([*prefix, "sync", str(path)], check=True)
    subprocess.run([*prefix, "dd", f"if={path}", "iflag=nocache", "count=0", "status=none"], check=True)


def read_since(prefix: list[str], path: str | Path) -> int:
    return int(subprocess.check_output([*prefix, "fincore", "--bytes", "--noheadings", "--output=RES", str(path)]))
