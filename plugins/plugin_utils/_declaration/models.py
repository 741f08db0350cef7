# GNU General Public License v3.0+ (see COPYING)
"""From the declared list to checked models, with every mistake gathered."""

from __future__ import annotations

import collections
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._contract.accuracy import Samples
from ...module_utils._contract.order import Check, Companion, Model, Placement
from ...module_utils._contract.settings import BuildSettings, Profile
from ...module_utils._errors import FleetError
from .._onnx.findings import Graph
from . import applications, fitting, options, samples, shapes, values
from .fetching import FetchedModel, Fetcher, NotFetched
from .layers import layered_models
from .remote import Address, file_name, is_address
from .sources import Sources
from .values import Mistakes

_MAX_ONNX_BYTES = 2 << 30  # protobuf's limit
_MAX_LAYER_FILE_BYTES = 1 << 20
_PASSED_ON = ("interface", "device_plugins", "environment", "url", "url_headers")
_MAX_COMPANIONS = 100
_MAX_COMPANION_BYTES = 256 << 20


def _address_of(read: Mapping[str, Any]) -> Address | None:
    if ("onnx" in read) == ("url" in read):
        raise FleetError("give either onnx, the path or address of the model, or url with sha256.")
    name = read.get("url") or read["onnx"]
    return Address(name, read.get("url_headers", {})) if is_address(name) else None


def _local_model(read: Mapping[str, Any], sources: Sources) -> FetchedModel:
    path = sources.locate(read["onnx"])
    if path.stat().st_size >= _MAX_ONNX_BYTES:
        raise FleetError(
            f"{path} has 2 GiB or more, which no ONNX can. Save it with external data: "
            "onnx.save(model, path, save_as_external_data=True)."
        )
    digest = sources.add(path)
    if read.get("sha256", digest) != digest:
        raise FleetError(f"{path} has sha256 {digest}, not {read['sha256']}. Correct one of them.")
    graph = sources.graph(digest)
    return FetchedModel(digest, graph, lambda: sources.external_data(path, graph.external_data))


def _layers_from_file(name: str, sources: Sources) -> dict[str, str]:
    path = sources.locate(name)
    if path.stat().st_size > _MAX_LAYER_FILE_BYTES:
        raise FleetError(f"{path} is larger than the limit of 1 MiB.")
    content = path.read_bytes()
    lines = content.decode(json.detect_encoding(content), errors="replace").splitlines()
    without_comments = [line.partition(" #")[0] for line in lines if not line.lstrip().startswith(("#", "---"))]
    return options.layer_precisions(without_comments)


def _published(copies: Sequence[tuple[str, Placement]]) -> dict[str, Any]:
    """The fields of a Model or a Companion that say where its copies go."""
    placements = {path: placement for path, placement in copies if placement != Placement()}
    return {"publish": [path for path, _ in copies], "placements": placements}


class _ModelReader:
    """Goes on after a mistake as far as it can, so that the next ones show too."""

    def __init__(self, label: str, declared: dict[str, Any], fetcher: Fetcher, mistakes: Mistakes) -> None:
        self._label = label
        self._fetcher = fetcher
        self._sources = fetcher.sources
        self._mistakes = mistakes
        self.read = values.options(declared, options.MODEL, mistakes, label)
        self._declared = declared
        self._companions_to_check: list[tuple[Companion, Path]] = []
        self.warnings: list[str] = []
        # The options that have a mistake. What depends on one is not checked, which would only repeat it.
        self._unread = {name for name, value in declared.items() if value is not None and name not in self.read}
        if "name" not in self.read and "name" not in self._unread:
            mistakes.add(label, "needs a name. Add `name:`, which the engine's file takes.")

    def _attempt(self, where: str, step: Callable[[], Any], instead: Any = None) -> Any:
        """The result of ``step``. If it fails, the mistake is noted, and the result is ``instead``."""
        with self._mistakes.at(f"{self._label}: {where}" if where else self._label):
            return step()
        return instead

    def _file(self, where: str, name: str | None) -> str | None:
        """The digest of the file, if one is named and can be read."""
        if not name:
            return None
        return self._attempt(where, lambda: self._sources.add(self._sources.locate(name)))

    def _companion(
        self, src: str, sha256: str | None = None, publish: Sequence[tuple[str, Placement]] = (), check: bool = True
    ) -> Companion:
        path = self._fetcher.locate(src, sha256, _MAX_COMPANION_BYTES)
        if path.stat().st_size > _MAX_COMPANION_BYTES:
            raise FleetError(f"{path} is larger than the limit of 256 MiB.")
        companion = Companion(file_name(src), self._sources.add(path), **_published(publish))
        if check:
            self._companions_to_check.append((companion, path))
        return companion

    def _companions(self) -> list[Companion]:
        declared = self.read.get("files", [])
        if len(declared) > _MAX_COMPANIONS:
            raise FleetError(f"has {len(declared)} entries, and the limit is {_MAX_COMPANIONS}.")
        for name, count in collections.Counter(file_name(entry["src"]) for entry in declared).items():
            if count > 1:
                raise FleetError(f"{count} are named {name}, and they share one directory. Rename one.")
        companions = [self._attempt("files", partial(self._companion, **entry)) for entry in declared]
        return [companion for companion in companions if companion]

    def _variants(self) -> dict[str, BuildSettings]:
        """The declared settings and then the fallbacks, each by the place that a mistake in it names."""
        read = self.read
        settings = self._attempt("", lambda: options.build_settings(read))
        if settings is None:  # it has both shapes and profiles
            settings = options.build_settings({**read, "profiles": []})
        if name := read.get("layer_precisions_file"):
            from_file = self._attempt("layer_precisions_file", lambda: _layers_from_file(name, self._sources), {})
            settings = settings.replace(layer_precisions={**from_file, **settings.layer_precisions})
        variants = {"": settings}
        for position, changes in enumerate(read.get("fallbacks", []), 1):
            variants[f"fallback {position}"] = options.with_fallback(settings, changes)
        if not self._unread & {"precision", "allow_fp16"}:
            for where, variant in variants.items():
                self._attempt(where, partial(fitting.require_coherent, variant))
        return variants

    def _source(self) -> tuple[str, FetchedModel] | None:
        """The name by which messages call the ONNX, and the ONNX."""
        if self._unread & {"onnx", "url", "sha256", "url_headers"}:
            return None
        if address := _address_of(self.read):
            return address.shown, self._fetcher.model(address, self.read.get("sha256"))
        return Path(self.read["onnx"]).name, _local_model(self.read, self._sources)

    def _external_data(self, source: FetchedModel) -> dict[str, str]:
        if "url" in self.read and source.graph.external_data:
            raise FleetError(
                "a model from a url must be one file, and this one has external data. Give its address as onnx."
            )
        return source.external_data()

    def _profiles(self, declared: list[Profile], graph: Graph, file_name: str) -> list[Profile]:
        if self._unread & {"shapes", "profiles", "shape", "profile"}:
            if isinstance(names := self._declared.get("shapes"), dict):
                self._attempt("", lambda: shapes.require_inputs(names, graph.inputs, file_name))
            return []
        fitted = []
        for index, profile in enumerate(declared or [{}]):
            where = f"profile {index}" if len(declared) > 1 else ""
            fitted.append(self._attempt(where, partial(shapes.fit_profile, profile, graph.inputs, file_name)))
        return [profile for profile in fitted if profile]

    def _fit(self, where: str, settings: BuildSettings, digest: str, graph: Graph) -> BuildSettings:
        sources = self._sources
        calibrated = any(self._declared.get(option) is not None for option in ("calibration_cache", "quantize"))
        self._attempt(where, lambda: fitting.require_fitting(settings, graph, calibrated=calibrated))
        if not settings.layer_precisions:
            return settings
        layers = self._attempt(
            where, lambda: fitting.expand_layers(settings.layer_precisions, sources.node_names(digest)), {}
        )
        return settings.replace(layer_precisions=layers)

    def _index_layers(
        self, declared: Collection[BuildSettings], fitted: Collection[BuildSettings], digest: str
    ) -> list[str]:
        """The layers that compute indices and that only a wildcard matched. One that is named exactly is not listed.

        They stay among the settings, and so in the engine's key.
        """
        matched = {name for settings in fitted for name in settings.layer_precisions}
        matched -= {name for settings in declared for name in settings.layer_precisions}
        if not matched:
            return []
        return sorted(matched.intersection(self._sources.index_layers(digest)))

    def _with_configs(self, model: Model, root: str) -> Model:
        """Check each companion that is a config against the model. It keeps what only a TensorRT can settle."""
        paths = {companion.name: path for companion, path in self._companions_to_check}
        checked = {}
        for companion, _ in self._companions_to_check:
            check = partial(applications.checked_companion, model, companion, paths, root)
            checked[companion.name] = self._attempt(f"files: {companion.name}", check, companion)
        return model.replace(companions=[checked.get(companion.name, companion) for companion in model.companions])

    def _samples(self, where: str, declared: Mapping[str, Any] | None, graph: Graph) -> Samples | None:
        if not declared:
            return None
        return self._attempt(where, lambda: samples.locate_samples(declared, graph, self._fetcher))

    def _check(self, settings: BuildSettings, graph: Graph, inputs: str | None) -> Check:
        declared = self.read.get("check")
        suboptions = declared or {}
        files = {"inputs": inputs, "samples": self._samples("check.samples", suboptions.get("samples"), graph)}
        if name := suboptions.get("reference"):
            locate = partial(samples.locate_reference, name, graph, self._sources)
            files.update(self._attempt("check.reference", locate, {}))
            if inputs and "samples" not in suboptions:
                files["samples"] = Samples(inputs)
        return fitting.fit_check(declared, settings, graph, files)

    def _passed_on(self) -> dict[str, Any]:
        """The options that become fields of the Model as they are."""
        passed_on = {name: self.read[name] for name in _PASSED_ON if name in self.read}
        if "url" not in self.read:  # then only the controller needs the headers
            passed_on.pop("url_headers", None)
        return passed_on

    def _check_data(self, model: Model, graph: Graph, *, shapes_fit: bool) -> None:
        """Check the samples, the calibration cache and the user's own inputs against the model."""
        if model.quantize or self._declared.get("quantize") is None:
            self._attempt("", lambda: samples.require_scorable(model, graph, self.read.get("check")))
        if cache_digest := model.calibration_cache:
            self._attempt("calibration_cache", lambda: self._sources.require_calibration(cache_digest, model.onnx))
        if shapes_fit:
            self._attempt("", lambda: fitting.shapes_of_check_inputs(model, self._sources))

    def _for_applications(self, model: Model, graph: Graph, root: str, *, shapes_fit: bool) -> Model:
        """The model with what its applications expect, and checked against that."""
        self.warnings += applications.format_warnings(model, graph.metadata)
        model = self._attempt("format: ultralytics", partial(applications.with_metadata, model, graph.metadata), model)
        if shapes_fit and not self._unread:
            model = self._with_configs(model, root)
            self._attempt("format: ultralytics", partial(applications.require_frames_fit, model, graph.metadata))
        return model

    def published_paths(self) -> list[str]:
        """Where the copies of the engine and of its companions go."""
        owners = (self.read, *self.read.get("files", []))
        return [path for owner in owners for path, _ in owner.get("publish", [])]

    def model(self, root: str) -> Model | None:
        """None if its ONNX cannot be read."""
        read = self.read
        variants = self._variants()
        calibration_cache = self._file("calibration_cache", read.get("calibration_cache"))
        plugins: list[Any] = [[Path(name).name, self._file("plugins", name)] for name in read.get("plugins", [])]
        inputs = self._file("check.inputs", (read.get("check") or {}).get("inputs"))
        companions = self._attempt("files", self._companions, [])
        source = self._attempt("", self._source)
        if not source:
            return None
        name_of_file, onnx = source
        digest = onnx.digest
        graph = onnx.graph
        for obstacle in graph.obstacles:
            self._mistakes.add(self._label, obstacle)

        mistakes_before = len(self._mistakes.found)
        profiles = self._profiles(variants[""].profiles, graph, name_of_file)
        shapes_fit = len(self._mistakes.found) == mistakes_before
        fitted = [
            self._fit(where, variant.replace(profiles=profiles), digest, graph) for where, variant in variants.items()
        ]
        settings, *fallbacks = fitted
        index_layers = self._attempt(
            "layer_precisions", lambda: self._index_layers(variants.values(), fitted, digest), []
        )
        # A group may override the precision, and so leave the calibration cache unused.
        uses_int8 = any(variant.precision == "int8" for variant in variants.values())

        model = Model(
            name=self._label,
            onnx=digest,
            label=read.get("version"),
            companions=companions,
            settings=settings,
            fallbacks=fallbacks,
            inputs=graph.inputs,
            outputs=graph.outputs,
            quantized=graph.quantized,
            rare_types=graph.rare_types,
            index_layers=index_layers,
            external_data=self._attempt("", lambda: self._external_data(onnx), {}),
            plugins=plugins,
            calibration_cache=calibration_cache if uses_int8 else None,
            check=self._attempt("", lambda: self._check(settings, graph, inputs), Check()),
            quantize=self._samples("quantize", read.get("quantize"), graph),
            **self._passed_on(),
            **_published(read.get("publish", [])),
        )
        self._check_data(model, graph, shapes_fit=shapes_fit)
        return self._for_applications(model, graph, root, shapes_fit=shapes_fit)


class Models(NamedTuple):
    present: list[Model]
    absent: list[str]
    warnings: list[str]


def read_models(variables: Mapping[str, Any], fetcher: Fetcher, mistakes: Mistakes) -> Models:
    models = Models(present=[], absent=[], warnings=[])
    published = []
    only = variables["trt_engines_only"]
    root = variables["trt_engines_root"]
    for label, declared in layered_models(variables, mistakes):
        if only and label not in only:
            continue
        with mistakes.at(label):
            reader = _ModelReader(label, declared, fetcher, mistakes)
            if reader.read.get("state") == "absent":
                models.absent.append(label)
                continue
            published += reader.published_paths()
            try:
                if model := reader.model(root):
                    models.present.append(model)
            except NotFetched as why:
                models.warnings.append(f"{label} is not checked, and not compared with its ONNX: {why}")
            models.warnings.extend(reader.warnings)
    for path, count in collections.Counter(published).items():
        if count > 1 or Path(path).is_relative_to(root):
            mistakes.add("publish", f"{path} is given twice, or lies in trt_engines_root. Give each copy its own path.")
    fetcher.sources.cache.digests.save()
    return models
