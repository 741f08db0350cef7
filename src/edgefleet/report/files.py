"""Write the report in its three forms."""

from __future__ import annotations

import datetime
import json
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import write_file

from .exports import as_csv, as_document
from .page import as_page
from .rows import HostRow

DEFAULT_TITLE = "Jetson fleet"


def write_report(hosts: Sequence[HostRow], directory: Path, title: str) -> list[Path]:
    contents = {
        directory / "index.html": as_page(hosts, title, datetime.datetime.now(datetime.UTC)),
        directory / "fleet.csv": as_csv(hosts),
        directory / "fleet.json": json.dumps(as_document(hosts)) + "\n",
    }
    directory.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_file(path, [content.encode()])
    return list(contents)
