# GNU General Public License v3.0+ (see COPYING)
"""Who begins a rollout, and from which commit."""

from __future__ import annotations

import contextlib
import getpass
import subprocess
from pathlib import Path

from .._facts import DIRECTORY_NAME as FACTS
from .._fleet.directory import DIRECTORY_NAME as LOG
from .._fleet.entries import Author

_GIT_SECONDS = 30


def _git(directory: Path, *arguments: str) -> str:
    """What git prints. Empty where there is no git, or no repository."""
    command = ["git", "--no-optional-locks", "-C", str(directory), *arguments]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_GIT_SECONDS, check=True
        )
        return done.stdout.strip()
    return ""


def _login() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "unknown"


def author_in(directory: Path, named: str | None) -> Author:
    """``named`` is the user that a runner such as AWX has started the job for."""
    commit = _git(directory, "rev-parse", "--verify", "HEAD")
    except_what_runs_write = [f":(top,exclude,glob)**/{name}/**" for name in (LOG, FACTS)]
    changes = _git(directory, "status", "--porcelain", "--", ":/", *except_what_runs_write) if commit else ""
    who = named or _git(directory, "config", "user.name") or _login()
    return Author(who, commit or None, dirty=bool(changes))
