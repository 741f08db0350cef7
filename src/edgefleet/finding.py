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
    """The nearest directory with an ansible.cfg. With none, it is ``start``.

    A repository or a directory with its own inventory is no part of a project above it, which may be another fleet's.
    """
    if os.environ.get("ANSIBLE_CONFIG"):
        return start
    for directory in (start, *start.parents):
        if os.path.isfile(directory / _CONFIG):
            return directory
        if os.path.exists(directory / ".git") or os.path.isdir(directory / "inventory"):
            break
    return start


def _anchored(path: str) -> str:
    """What is not there stays as it was typed: a path in the project, a list of hosts, `prompt` or `-`."""
    is_there = path not in ("prompt", "-") and os.path.exists(path)
    return str(Path.cwd() / path) if is_there else path


def _anchored_if_a_file(argument: str) -> str:
    """-e and -l take @FILE."""
    return f"@{_anchored(argument[1:])}" if argument.startswith("@") else argument


def _anchored_vault_id(vault_id: str) -> str:
    """An anchored path gets a label, or Ansible would split it at an @ in the name of a directory."""
    label, source = vault_id.split("@", 1) if "@" in vault_id else ("default", vault_id)
    anchored = _anchored(source)
    return vault_id if anchored == source else f"{label}@{anchored}"


def _anchor_paths(options: argparse.Namespace) -> None:
    options.inventory = [_anchored(source) for source in options.inventory]
    options.vault_id = [_anchored_vault_id(vault_id) for vault_id in options.vault_id]
    if "extra_vars" in options:
        options.extra_vars = [_anchored_if_a_file(text) for text in options.extra_vars]
    if "sources" in options:
        options.sources = [_anchored(source) for source in options.sources]
    if "@" in (getattr(options, "limit", None) or ""):
        options.limit = ",".join(_anchored_if_a_file(pattern.strip()) for pattern in options.limit.split(","))
    for name in ("become_password_file", "--private-key"):
        if path := getattr(options, name, None):
            setattr(options, name, _anchored(path))
    if getattr(options, "output", None):
        options.output = Path.cwd() / options.output
    if inventories := os.environ.get("ANSIBLE_INVENTORY"):
        os.environ["ANSIBLE_INVENTORY"] = ",".join(map(_anchored, inventories.split(",")))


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
    os.environ["PWD"] = str(project)
    print(printable(f"Project: {project}"), file=sys.stderr)
