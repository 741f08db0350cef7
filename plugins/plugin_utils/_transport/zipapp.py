# GNU General Public License v3.0+ (see COPYING)
"""The worker: module_utils as one file that Python can run."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

_PACKAGE = Path(__file__).parents[2] / "module_utils"
_MAIN = "from edgefleet_worker._worker.main import main\n\nmain()\n"


def worker_bytes() -> bytes:
    """The same sources give the same bytes, so a device is sent each release's worker once."""
    members = {"__main__.py": _MAIN.encode(), "edgefleet_worker/__init__.py": b""}
    for path in sorted(_PACKAGE.rglob("*.py")):
        members[f"edgefleet_worker/{path.relative_to(_PACKAGE)}"] = path.read_bytes()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()
