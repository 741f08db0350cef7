# GNU General Public License v3.0+ (see COPYING)
"""From the declared list to checked models, with every mistake gathered."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._engines.job import Model
from ...module_utils._errors import FleetError
from ...module_utils._system.download import public_url
from ...module_utils._tensorrt.settings import BuildSettings
from .._onnx.graph import node_names
from . import fitting, options, shapes, values
from .sources import Sources
from .values import Mistakes

MAX_MODELS = 500
_MAX_LAYER_FILE_BYTES = 1 << 20
_MERGED_BY_KEY = ("check", "environment", "url_headers")
_OVERRIDES = ("trt_engines_overrides", "trt_engines_host_overrides")


def _merge(layers: list[Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in map(values.option_names, layers):
        for name, value in layer.items():
            both = name in _MERGED_BY_KEY and isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = {**merged[name], **value} if both else value
    return merged


def _declarations(variables: Mapping[str, Any], mistakes: Mistakes) -> list[tuple[str, dict[str, Any]]]:
    """Each model's label and options, with the defaults under them and the overrides over them."""
    declared = variables["trt_engines_models"] or []
    if not isinstance(declared, list):
        raise FleetError("trt_engines_models must be a list. Start each model with `- name:`.")
    if len(declared) > MAX_MODELS:
        raise FleetError(f"trt_engines_models has {len(declared)} models, and the limit is {MAX_MODELS}.")
    overrides = [{str(name): each for name, each in variables[variable].items()} for variable in _OVERRIDES]
    found = []
    for position, entry in enumerate(declared, 1):
        with mistakes.at(f"model {position}"):
            label = str(values.option_names(entry).get("name") or f"model {position}").strip()
            layers = [variables["trt_engines_defaults"], entry, *(each.get(label) or {} for each in overrides)]
            found.append((label, _merge(layers)))
    labels = [label for label, _ in found]
    for variable, names in zip(_OVERRIDES, overrides, strict=True):
        for name in names:
            if labels and name not in labels:
                mistakes.add(variable, f"there is no model {name!r}. {values.nearest(name, labels)}")
    for name, count in collections.Counter(label.lower() for label in labels).items():
        if count > 1:
            mistakes.add(name, f"{count} models have this name. Give each its own.")
    return found


def _onnx(read: Mapping[str, Any], sources: Sources) -> tuple[Path, str]:
    if ("onnx" in read) == ("url" in read):
        raise FleetError("give either onnx, the path of the model, or url with sha256.")
    if "url" in read and "sha256" not in read:
        raise FleetError("url needs sha256, so that devices can verify what they download.")
    if "url" in read:
        path = sources.fetch(read["url"], read.get("url_headers", {}), read["sha256"])
    else:
        path = sources.locate(read["onnx"])
    digest = sources.add(path)
    if read.get("sha256", digest) != digest:
        raise FleetError(f"{path} has sha256 {digest}, not {read['sha256']}. Correct one of them.")
    return path, digest


def _layers_from_file(name: str, sources: Sources) -> dict[str, str]:
    path = sources.locate(name)
    if path.stat().st_size > _MAX_LAYER_FILE_BYTES:
        raise FleetError(f"{path} is larger than the limit of 1 MiB.")
    content = path.read_bytes()
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    lines = content.decode(encoding, errors="replace").splitlines()
    return options.layer_precisions(
        [line.partition(" #")[0] for line in lines if not line.lstrip().startswith(("#", "---"))]
    )


class _ModelReader:
    """Goes on after a mistake as far as it can, so that the next ones show too."""

    def __init__(self, label: str, declared: dict[str, Any], sources: Sources, mistakes: Mistakes) -> None:
        self._label, self._sources, self._mistakes = label, sources, mistakes
        self.read = values.options(declared, options.MODEL, mistakes, label)
        self._unread = {name for name, value in declared.items() if value is not None and name not in self.read}
        if "name" not in self.read and "name" not in self._unread:
            mistakes.add(label, "needs a name.")

    def _files(self) -> dict[str, Any]:
        read, sources, files = self.read, self._sources, {}
        with self._mistakes.at(f"{self._label}: calibration_cache"):
            if "calibration_cache" in read:
                files["calibration_cache"] = sources.add(sources.locate(read["calibration_cache"]))
        plugins = []
        for name in read.get("plugins", []):
            with self._mistakes.at(f"{self._label}: plugins"):
                plugins.append([Path(name).name, sources.add(sources.locate(name))])
        with self._mistakes.at(f"{self._label}: layer_precisions_file"):
            if "layer_precisions_file" in read:
                from_file = _layers_from_file(read["layer_precisions_file"], sources)
                read["layer_precisions"] = {**from_file, **read.get("layer_precisions", {})}
        return {**files, "plugins": plugins}

    def _fit(self, settings: BuildSettings, digest: str, graph: Mapping[str, Any], where: str) -> BuildSettings:
        sources = self._sources
        with self._mistakes.at(where):
            if not self._unread & {"precision", "calibration_cache"}:
                fitting.require_coherent(settings, graph, calibrated="calibration_cache" in self.read)
        with self._mistakes.at(where):
            if settings.layer_precisions:
                names = sources.cache.once("nodes-1", digest, lambda: node_names(sources.path(digest)))["names"]
                return settings.replace(layer_precisions=fitting.expand_layers(settings.layer_precisions, names))
        return settings

    def _shaped(self, graph: Mapping[str, Any], file_name: str) -> BuildSettings:
        settings = options.build_settings(self.read)
        with self._mistakes.at(self._label):
            if not self._unread & {"shapes", "profiles", "shape", "profile"}:
                fitted = [shapes.fit_profile(each, graph["inputs"], file_name) for each in settings.profiles or [{}]]
                return settings.replace(profiles=[each for each in fitted if each])
        return settings

    def model(self) -> Model | None:
        read, label, sources, mistakes = self.read, self._label, self._sources, self._mistakes
        before = len(mistakes.found)
        files = self._files()
        if self._unread & {"onnx", "url", "sha256", "url_headers"}:
            return None
        path, digest = _onnx(read, sources)
        graph = sources.graph(digest)
        with mistakes.at(label):
            if "url" in read and graph["external_data"]:
                raise FleetError("a model from a url must be one file, and this one has external data. Use onnx.")
            files["external_data"] = sources.external_data(path, graph["external_data"])
        settings = self._shaped(graph, public_url(read["url"]) if "url" in read else path.name)
        fallbacks = [
            self._fit(options.with_fallback(settings, changes), digest, graph, f"{label}: fallback {position}")
            for position, changes in enumerate(read.get("fallbacks", []), 1)
        ]
        if "calibration_cache" in read and all(each.precision != "int8" for each in (settings, *fallbacks)):
            files.pop("calibration_cache", None)  # as when a group overrides the precision
        tensors = {
            side: [{key: each[key] for key in ("name", "type", "shape")} for each in graph[side]]
            for side in ("inputs", "outputs")
        }
        model = Model(
            name=label,
            onnx=digest,
            settings=self._fit(settings, digest, graph, label),
            fallbacks=fallbacks,
            quantized=graph["quantized"],
            check=fitting.fit_check(read.get("check"), settings, graph, sources),
            **tensors,
            **files,
            **{
                name: read[name]
                for name in ("device_plugins", "environment", "publish", "url", "url_headers")
                if name in read
            },
        )
        if len(mistakes.found) == before and not self._unread:
            fitting.given_shapes(model, sources)
        return model


def read_models(variables: Mapping[str, Any], sources: Sources, mistakes: Mistakes) -> tuple[list[Model], list[str]]:
    """The models that are to be present, and the names of those that are to be absent."""
    models, absent, only = [], [], variables["trt_engines_only"]
    for label, declared in _declarations(variables, mistakes):
        if only and label not in only:
            continue
        with mistakes.at(label):
            reader = _ModelReader(label, declared, sources, mistakes)
            if reader.read.get("state") == "absent":
                absent.append(label)
            elif model := reader.model():
                models.append(model)
    root = Path(variables["trt_engines_root"])
    for path, count in collections.Counter(path for model in models for path in model.publish).items():
        if count > 1 or Path(path).is_relative_to(root):
            mistakes.add("publish", f"{path} is given twice, or lies in trt_engines_root. Give each copy its own path.")
    sources.cache.digests.save()
    return models, absent
