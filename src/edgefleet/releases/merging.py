"""Bring home the files that a job elsewhere has added to the release log."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import (
    LEARNED,
    LogDirectories,
    write_document,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import (
    FORMAT,
    decode_entry,
    is_entry_name,
    require_known_format,
)

_MARKER = "format"


class MergedLog(NamedTuple):
    added: list[str]
    refused: list[str]


def _checked(name: str, content: Any) -> Mapping[str, Any]:
    """The name becomes a path, so it must be the one that the content gives itself."""
    # It imports Ansible, which is slow, and fails on a wrong ansible.cfg before the command can say so.
    from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.recipes import FOLDER, decode_recipe

    where = f"The job's {name[:100]!r}"
    entry_name = name.removeprefix(f"{LEARNED}/")
    try:
        if name == _MARKER:
            require_known_format(content, where)
            return {"format": FORMAT}
        if is_entry_name(entry_name):
            return decode_entry(entry_name, content, where).content
        if name.startswith(f"{FOLDER}/"):
            return decode_recipe(name, content, where).content
    except FleetError as error:
        if error.cause != Cause.DAMAGED_FILE:
            raise
        raise FleetError(f"{where} is damaged or was edited. Fetch the job again.", Cause.ARTIFACTS) from None
    raise FleetError(f"{where} is no file of a release log. Fetch the job again.", Cause.ARTIFACTS)


class _WritingOrder(NamedTuple):
    """The smaller one is written first: the marker, then the recipes, then the entries."""

    is_after_the_marker: bool
    is_entry: bool
    name: str


def _writing_order(name: str) -> _WritingOrder:
    is_entry = is_entry_name(name.removeprefix(f"{LEARNED}/"))
    return _WritingOrder(is_after_the_marker=name != _MARKER, is_entry=is_entry, name=name)


def _checked_files(sent: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The marker is checked first, since a newer format explains whatever else is strange."""
    return {name: _checked(name, sent[name]) for name in sorted(sent, key=_writing_order)}


def _add(logs: LogDirectories, files: Mapping[str, Mapping[str, Any]]) -> set[str]:
    added = set()
    for directory in logs.directories:
        write_document(directory / f"{_MARKER}.json", {"format": FORMAT})
        for name, content in files.items():
            places = {name, name.removeprefix(f"{LEARNED}/")}  # what the project has seen, it need not learn
            if not any((directory / f"{place}.json").exists() for place in places):
                write_document(directory / f"{name}.json", content)
                added.add(name)
    return added


def merge_logs(sent_by_jobs: Iterable[Mapping[str, Any]], logs: LogDirectories) -> MergedLog:
    """A job's files come whole or not at all: a rollout without its rejection would ship."""
    added: set[str] = set()
    refused = []
    for sent in filter(None, sent_by_jobs):
        try:
            files = _checked_files(sent)
            with logs.locked():
                logs.read()  # it refuses a newer format
                added |= _add(logs, files)
        except FleetError as error:
            refused.append(error.message)
    return MergedLog(sorted(added), refused)
