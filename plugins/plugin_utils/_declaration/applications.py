# GNU General Public License v3.0+ (see COPYING)
"""Check a model against what its application will expect of it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ...module_utils._contract.order import Companion, Model
from ...module_utils._errors import Cause, FleetError, tolerating
from .._consumers import deepstream, triton, ultralytics
from .values import Mistakes

_MAX_CONFIG_BYTES = 1 << 20


def with_metadata(model: Model, properties: Mapping[str, str]) -> Model:
    """The metadata is kept even where no copy needs it yet, so that a later rollback to this version has it."""
    paths_with_header = [path for path, placement in model.placements.items() if placement.has_header]
    if paths_with_header:
        model = model.replace(metadata=ultralytics.metadata_of(properties))
        for path in paths_with_header:
            ultralytics.require_loadable(model, path)
    elif ultralytics.is_ultralytics_export(properties):
        with tolerating(Cause.ERROR):
            model = model.replace(metadata=ultralytics.metadata_of(properties))
    return model


def require_frames_fit(model: Model, properties: Mapping[str, str]) -> None:
    for placement in model.placements.values():
        if placement.has_header:
            ultralytics.require_frames_fit(model, ultralytics.metadata_of(properties), rect=placement.rect)


def format_warnings(model: Model, properties: Mapping[str, str]) -> list[str]:
    names_a_format = any(placement.format for placement in model.placements.values())
    if names_a_format or not ultralytics.is_ultralytics_export(properties):
        return []
    return [
        f"{model.name}: its ONNX is Ultralytics', and without a header that package loses the task and the class "
        "names. Give a publish entry format: ultralytics, or format: plain if another program loads it"
    ]


def _text_of(source: Path) -> str | None:
    """None for a file that is too large to be a config."""
    if source.stat().st_size > _MAX_CONFIG_BYTES:
        return None
    return source.read_text("utf-8-sig", errors="replace")


def _in_the_store(model: Model, companion: Companion, root: str) -> str:
    return str(PurePosixPath(root, "current", f"{model.name}.files", companion.name))


def _companion_reader(model: Model, sources: Mapping[str, Path], root: str) -> deepstream.FileReader:
    """The reader takes a companion's path on the device, and reads the controller's copy."""
    by_path = {}
    for companion in model.companions:
        if companion.name in sources:
            for path in (*companion.publish, _in_the_store(model, companion, root)):
                by_path[deepstream.with_unversioned_directory(path)] = sources[companion.name]

    def read(path: str) -> str | None:
        source = by_path.get(deepstream.with_unversioned_directory(path))
        return _text_of(source) if source else None

    return read


def checked_companion(model: Model, companion: Companion, sources: Mapping[str, Path], root: str) -> Companion:
    """Returns the companion with the types that it expects. Raises if it is a known kind of config and does not fit.

    ``sources`` are the companions that may be checked, by name.
    """
    text = _text_of(sources[companion.name])
    if text is None:
        return companion
    mistakes = Mistakes()
    file_names = [PurePosixPath(path).name for path in (companion.name, *companion.publish)]
    with mistakes.at():
        if triton.NAME in file_names:
            mistakes.found += triton.mismatches(text, model, companion.publish)
            companion = companion.replace(expected_types=triton.expected_types(text))
        elif deepstream.is_config(text):
            places = companion.publish or [_in_the_store(model, companion, root)]
            live_engine = PurePosixPath(root, "current", f"{model.name}.engine")
            read = _companion_reader(model, sources, root)
            mistakes.found += deepstream.mismatches(companion.name, text, model, places, live_engine, read)
    if mistakes.found:
        way_out = "If this file is right as it is, as for a container's own paths, give it check: false."
        raise FleetError("\n".join([*mistakes.found, way_out]))
    return companion
