"""Write a starter project. Its files are links to the checkout's own, so there is one copy to keep right."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

_STARTER = Path(__file__).parent / "starter"
# What only a checkout needs, and what stands for it where the collection is installed.
_INSTALLED = {
    r"(?m)^(#.*\n)*collections_path\b.*\n": "",
    r"playbooks/rebuild_engines\.yml": "edgefleet.jetson.rebuild_engines",
}
_IGNORED = """\
# The facts are a dated report, which any run writes anew.
# Commit .releases/ beside them: it is the log of what the fleet should run.
.build_facts/
"""


def _ignore_facts(directory: Path) -> list[Path]:
    """A .gitignore that exists is the operator's. The inventory's directory can have one of its own."""
    for path in (directory / ".gitignore", directory / "inventory" / ".gitignore"):
        if not os.path.lexists(path):
            path.write_text(_IGNORED)
            return [path]
    return []


def init(directory: str | os.PathLike[str] = ".") -> list[Path]:
    """Returns the files. If one of them exists, other than a .gitignore, none is written."""
    sources = sorted(path for path in _STARTER.rglob("*") if path.is_file())
    files = {Path(directory, source.relative_to(_STARTER)): source for source in sources}
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise FleetError(
            f"Nothing was written, since these exist: {', '.join(taken)}. Use an empty directory.", Cause.USAGE
        )
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, source in files.items():
        text = source.read_text()
        for pattern, replacement in _INSTALLED.items():
            text = re.sub(pattern, replacement, text)
        with path.open("x") as target:
            target.write(text)
    return [*files, *_ignore_facts(Path(directory))]
