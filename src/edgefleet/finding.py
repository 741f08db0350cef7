"""Find the project from one of its subdirectories, as git finds a repository."""

from __future__ import annotations

import argparse
import os
import stat
import sys
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable

_CONFIG = "ansible.cfg"


def _is_trusted(config: Path) -> bool:
    """An ansible.cfg can run any program, so one that a stranger may have put above the project is left alone."""
    directory = config.parent.stat()
    owners = {directory.st_uid, config.lstat().st_uid}
    return owners <= {os.geteuid(), 0} and not directory.st_mode & stat.S_IWOTH


def find_project(start: Path) -> Path:
    """The nearest directory with an ansible.cfg, within one git repository. With none, it is ``start``."""
    if os.environ.get("ANSIBLE_CONFIG") or (start / "inventory").is_dir():
        return start
    for directory in (start, *start.parents):
        config = directory / _CONFIG
        if os.path.isfile(config):
            return directory
        if os.path.exists(directory / ".git"):
            break
    return start


def _anchored(path: str) -> str:
    """What is not there stays as it was typed: a path in the project, a list of hosts, `prompt` or `-`."""
    is_there = path not in ("prompt", "-") and os.path.exists(path)
    return str(Path.cwd() / path) if is_there else path


def _anchored_after_at(argument: str) -> str:
    """For LABEL@FILE and @FILE."""
    label, at, path = argument.partition("@")
    return f"{label}@{_anchored(path)}" if at else _anchored(argument)


def _anchor_paths(options: argparse.Namespace) -> None:
    options.inventory = [_anchored(source) for source in options.inventory]
    options.vault_id = [_anchored_after_at(vault_id) for vault_id in options.vault_id]
    if "extra_vars" in options:
        options.extra_vars = [_anchored_after_at(text) if text.startswith("@") else text for text in options.extra_vars]
    if "sources" in options:
        options.sources = [_anchored(source) for source in options.sources]
    for name in ("become_password_file", "--private-key"):
        if path := getattr(options, name, None):
            setattr(options, name, _anchored(path))
    if getattr(options, "output", None):
        options.output = Path.cwd() / options.output


def enter_project(options: argparse.Namespace) -> None:
    """Change to the project's directory. Paths on the command line still lead where they did."""
    start = Path.cwd()
    project = find_project(start)
    if project == start:
        return
    if not _is_trusted(project / _CONFIG):
        warning = f"{project / _CONFIG} is not used, since others own it or can replace it. To use it, run from there."
        print(printable(f"edgefleet: {warning}"), file=sys.stderr)
        return
    _anchor_paths(options)
    os.chdir(project)
    print(printable(f"Project: {project}"), file=sys.stderr)
