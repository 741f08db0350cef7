"""The project's own tests, in a new clone of the last commit that has installed nothing yet."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.site import CHECKOUT

from .measuring import Row


def suite() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="edgefleet-bench-", dir="/var/tmp") as directory:
        clone = Path(directory) / "clone"
        # With its history, which the compatibility tests check out.
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, clone], check=True)
        (clone.parent / "shared").symlink_to(CHECKOUT.parent / "shared")
        for target, work in (("test", "`make test`, cold"), ("unit", "`make unit`")):
            started = time.monotonic()
            done = subprocess.run(
                ["make", target], cwd=clone, env={**os.environ, "CI": "true"}, capture_output=True, text=True
            )
            if done.returncode:
                raise SystemExit(f"make {target} failed:\n{done.stdout[-20000:]}{done.stderr[-2000:]}")
            yield Row(work, "", f"{(time.monotonic() - started) / 60:.1f} min")
