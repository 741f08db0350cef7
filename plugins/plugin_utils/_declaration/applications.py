# GNU General Public License v3.0+ (see COPYING)
"""A model, held against what its application will expect of it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ...module_utils._contract.order import Companion, Model
from ...module_utils._errors import Cause, FleetError, tolerating
from .._consumers import deepstream, triton, ultralytics
from .values import Mistakes

_MAX_CONFIG_BYTES = 1 << 20


def with_metadata(model: Model, properties: Mapping[str, str]) -> Model:
    """It is kept even where no copy needs it yet, so that a later rollback to this version has it."""
    paths = [path for path, placement in model.placements.items() if placement.has_header]
    if paths:
        model = model.replace(metadata=ultralytics.metadata_of(properties))
    elif ultralytics.is_its_export(properties):
        with tolerating(Cause.ERROR):
            return model.replace(metadata=ultralytics.metadata_of(properties))
    for path in paths:
        ultralytics.require_loadable(model, path)
    return model


def require_frames_fit(model: Model, properties: Mapping[str, str]) -> None:
    for placement in model.placements.values():
        if placement.has_header:
            ultralytics.require_frames_fit(model, ultralytics.metadata_of(properties), rect=placement.rect)


def format_warnings(model: Model, properties: Mapping[str, str]) -> list[str]:
    if not ultralytics.is_its_export(properties) or any(each.format for each in model.placements.values()):
        return []
    return [
        f"{model.name}: its ONNX is Ultralytics', and without a header that package loses the task and the class "
        "names. Give a publish entry format: ultralytics, or format: plain if another program loads it"
    ]


def _text_of(source: Path) -> str | None:
    return source.read_text("utf-8-sig", errors="replace") if source.stat().st_size <= _MAX_CONFIG_BYTES else None


def _in_the_store(model: Model, companion: Companion, root: str) -> str:
    return str(PurePosixPath(root, "current", f"{model.name}.files", companion.name))


def _reader(model: Model, sources: Mapping[str, Path], root: str) -> deepstream.FileReader:
    by_path = {
        deepstream.as_through_the_link(path): sources[companion.name]
        for companion in model.companions
        if companion.name in sources
        for path in (*companion.publish, _in_the_store(model, companion, root))
    }

    def read(path: str) -> str | None:
        source = by_path.get(deepstream.as_through_the_link(path))
        return _text_of(source) if source else None

    return read


def checked_companion(model: Model, companion: Companion, sources: Mapping[str, Path], root: str) -> Companion:
    """Raises if the companion is a config that we can read, and that does not fit. Returns it with what it expects.

    ``sources`` are the companions that may be checked, by name.
    """
    text = _text_of(sources[companion.name])
    if text is None:
        return companion
    mistakes = Mistakes()
    with mistakes.at():
        if triton.NAME in (PurePosixPath(path).name for path in (companion.name, *companion.publish)):
            mistakes.found += triton.mismatches(text, model, companion.publish)
            companion = companion.replace(expected_types=triton.expected_types(text))
        elif deepstream.is_config(text):
            places = companion.publish or [_in_the_store(model, companion, root)]
            live = PurePosixPath(root, "current", f"{model.name}.engine")
            read = _reader(model, sources, root)
            mistakes.found += deepstream.mismatches(companion.name, text, model, places, live, read)
    if mistakes.found:
        way_out = "If this file is right as it is, as for a container's own paths, give it check: false."
        raise FleetError("\n".join([*mistakes.found, way_out]))
    return companion
