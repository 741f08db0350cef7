# GNU General Public License v3.0+ (see COPYING)
"""trtexec's command lines, for each version from 8.2 to 11."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence, Tuple

from .._contract.settings import POINTS, BuildSettings, shape_text
from .._errors import Cause, FleetError
from .installation import version_tuple

_ALWAYS = (0,)
_NEVER = (999,)
# The first version that has it, and the first that has it no more.
_Span = Tuple[Tuple[int, ...], Tuple[int, ...]]

_FLAG_VERSIONS: dict[str, _Span] = {
    "--fp16": (_ALWAYS, (11,)),
    "--bf16": ((10,), (11,)),
    "--int8": (_ALWAYS, (11,)),
    "--calib": (_ALWAYS, (11,)),
    "--layerPrecisions": ((8, 5), (11,)),
    "--stronglyTyped": ((10,), _NEVER),
    "--memPoolSize": ((8, 5), _NEVER),
    "--skipInference": ((8, 6), _NEVER),
    "--staticPlugins": ((8, 6), _NEVER),
    "--builderOptimizationLevel": ((8, 6), _NEVER),
    "--maxAuxStreams": ((8, 6), _NEVER),
    "--profile": ((10,), _NEVER),
    "--includeDataTransfers": ((11,), _NEVER),
}
TACTIC_SOURCES: dict[str, _Span] = {
    "CUBLAS": (_ALWAYS, (11,)),
    "CUBLAS_LT": (_ALWAYS, (11,)),
    "CUDNN": (_ALWAYS, (11,)),
    "EDGE_MASK_CONVOLUTIONS": ((8, 5), _NEVER),
    "JIT_CONVOLUTIONS": ((8, 5), _NEVER),
}
# The types that the I/O format flags take: the first version for each.
IO_TYPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("fp32", "fp16", "int32", "int8"), _ALWAYS),
    **dict.fromkeys(("bf16", "int64", "uint8", "bool"), (10,)),
}
MEMORY_POOLS = {"dla_sram": "dlaSRAM", "dla_local_dram": "dlaLocalDRAM", "dla_global_dram": "dlaGlobalDRAM"}
_FIRST_WITH_RARE_TYPES = (10,)
_WITHOUT_DLA = ((10, 8), (11, 4, 1))
_OLDEST = (8, 2)

# Flag: the model option that stands for it, if any. extra_args may not contain these.
MANAGED_FLAGS = {
    "--onnx": "onnx",
    **dict.fromkeys(("--fp16", "--int8"), "precision"),
    "--stronglyTyped": "strongly_typed",
    "--calib": "calibration_cache",
    **dict.fromkeys(("--shapes", "--minShapes", "--optShapes", "--maxShapes"), "shapes"),
    "--profile": "profiles",
    "--workspace": "workspace_mib",
    "--memPoolSize": "workspace_mib or memory_pools_mib",
    "--builderOptimizationLevel": "optimization_level",
    "--maxAuxStreams": "max_aux_streams",
    "--noTF32": "tf32",
    "--sparsity": "sparsity",
    "--layerPrecisions": "layer_precisions",
    "--precisionConstraints": "precision_constraints",
    "--useDLACore": "dla_core",
    "--allowGPUFallback": "gpu_fallback",
    "--inputIOFormats": "input_formats",
    "--outputIOFormats": "output_formats",
    "--tacticSources": "tactic_sources",
    "--profilingVerbosity": "profiling_verbosity",
    **dict.fromkeys(("--plugins", "--staticPlugins"), "plugins"),
    **dict.fromkeys(("--saveEngine", "--loadEngine", "--timingCacheFile", "--buildOnly", "--skipInference"), ""),
    **dict.fromkeys(("--help", "--buildDLAStandalone"), ""),
}


class BuildFiles(NamedTuple):
    onnx: str
    engine: str
    calibration_cache: str | None = None
    plugins: Sequence[str] = ()
    timing_cache: str | None = None


class ModelTraits(NamedTuple):
    """What the command depends on in the ONNX. ``quantized`` is None where the ONNX is not at hand."""

    quantized: bool | None = None
    input_types: Sequence[str] = ("fp32",)
    output_types: Sequence[str] = ("fp32",)
    rare_types: Sequence[str] = ()


class BuildCommand:
    """``arguments`` of one build, and ``warnings`` for the hints that this version lacks."""

    def __init__(self, settings: BuildSettings, version: str, files: BuildFiles, traits: ModelTraits) -> None:
        self._settings = settings
        self._version_text = version
        self._version = version_tuple(version)
        self._refusals: list[str] = []
        self.warnings: list[str] = []
        if self._version[:2] < _OLDEST:
            raise FleetError(f"TensorRT {version} is older than 8.2, the oldest that is supported.", Cause.BAD_OPTION)
        self._typed = settings.strongly_typed or settings.precision == "model" or not self._has("--fp16")
        precision = self._strong_typing(files, traits) if self._typed else self._precision_flags(files, traits)
        self.arguments = [
            f"--onnx={files.onnx}",
            f"--saveEngine={files.engine}",
            *precision,
            *self._shapes(),
            *self._memory_pools(),
            *self._limits(),
            *self._tactic_sources(),
            *self._tuning(),
            *self._dla(),
            *self._formats("input", settings.input_formats, traits.input_types),
            *self._formats("output", settings.output_formats, traits.output_types),
            *_plugin_flags(self._version, files.plugins),
        ]
        if files.timing_cache:
            self.arguments.append(f"--timingCacheFile={files.timing_cache}")
        self.arguments.append("--skipInference" if self._has("--skipInference") else "--buildOnly")
        self.arguments += settings.extra_args
        if traits.rare_types and self._version < _FIRST_WITH_RARE_TYPES:
            types = " or ".join(traits.rare_types).upper()
            self._refusals.append(f"has no {types}, which the ONNX uses: export it in FP32 or FP16, or upgrade to 10")
        if settings.compute_capabilities:
            self.warnings.append("compute_capabilities is left out: trtexec builds for the GPU that it runs on")
        if self._refusals:
            refusals = "; and it ".join(dict.fromkeys(self._refusals))
            raise FleetError(f"TensorRT {version} {refusals}.", Cause.BAD_OPTION)

    def _has(self, flag: str) -> bool:
        return _has(self._version, flag)

    def _leave_out(self, option: str) -> None:
        self.warnings.append(f"{option} is left out: TensorRT {self._version_text} does not have it")

    def _strong_typing(self, files: BuildFiles, traits: ModelTraits) -> list[str]:
        settings = self._settings
        if not self._has("--stronglyTyped"):
            self._refusals.append("has no strong typing (precision: model, strongly_typed): use fp32, fp16 or int8")
        if settings.precision == "int8" and files.calibration_cache:
            self._refusals.append("reads no calibration_cache when strongly typed: export the model with Q/DQ nodes")
        if asks_for_bf16_in_vain(settings, traits.rare_types):
            self._refusals.append("has no BF16 flag when strongly typed: export the model in BF16, or use fp16 or fp32")
        # For fp16, the conversion of the ONNX keeps the named layers in FP32.
        # With auto alone it is no matter: where nothing is converted, nothing becomes FP16.
        if settings.layer_precisions and not (conversion_covers(settings) or settings.fp32_on_overflow):
            self._refusals.append("takes no layer_precisions when strongly typed: set the types in the ONNX")
        if settings.allow_fp16:
            self.warnings.append("allow_fp16 is left out: a strongly typed build takes its types from the ONNX")
        # A version without --fp16 builds strongly typed in any case.
        return ["--stronglyTyped"] if self._has("--fp16") else []

    def _precision_flags(self, files: BuildFiles, traits: ModelTraits) -> list[str]:
        settings = self._settings
        flags = []
        if settings.uses_fp16:
            flags.append("--fp16")
        if settings.precision == "bf16" and not self._has("--bf16"):
            self._refusals.append("has no precision: bf16, which needs 10: use fp16 or fp32")
        # As with Q/DQ nodes, an ONNX in BF16 does not build without the flag.
        uses_bf16 = settings.precision == "bf16" or "bf16" in traits.rare_types
        if uses_bf16 and "--bf16" not in settings.extra_args:
            flags.append("--bf16")
        if settings.precision == "int8" or traits.quantized:  # Q/DQ nodes do not build without the flag
            flags.append("--int8")
        if settings.precision == "int8" and files.calibration_cache:
            flags.append(f"--calib={files.calibration_cache}")
        return flags + self._layer_precisions()

    def _layer_precisions(self) -> list[str]:
        settings = self._settings
        if (settings.layer_precisions or settings.fp32_on_overflow) and not self._has("--layerPrecisions"):
            self._refusals.append("has no layer_precisions: they need 8.5")
        if not settings.layer_precisions:
            return []
        most_wildcards = 1 if self._version[0] >= 10 else 0
        for name in settings.layer_precisions:
            if name != "*" and name.count("*") > most_wildcards:
                self._refusals.append(f"would match no layer to {name!r} in layer_precisions: name the layers")
        layers = ",".join(f"{name}:{kind}" for name, kind in sorted(settings.layer_precisions.items()))
        return [f"--precisionConstraints={settings.precision_constraints}", f"--layerPrecisions={layers}"]

    def _shapes(self) -> list[str]:
        profiles = self._settings.profiles
        if len(profiles) > 1 and not self._has("--profile"):
            self._refusals.append("builds one profile only: several profiles need 10")
        flags = []
        for index, profile in enumerate(profiles):
            if len(profiles) > 1:
                flags.append(f"--profile={index}")
            for point in POINTS:
                shapes = {name: ends[point] for name, ends in profile.items()}
                flags.append(f"--{point}Shapes={_shapes_text(shapes)}")
            if self._version[0] < 10 and not all(ends["opt"] for ends in profile.values()):
                self._refusals.append("takes no scalar in shapes: leave that input out")
        return flags

    def _memory_pools(self) -> list[str]:
        workspace = self._settings.workspace_mib
        pools = self._settings.memory_pools_mib
        if not self._has("--memPoolSize"):
            if pools:
                self._leave_out("memory_pools_mib")
            return [] if workspace is None else [f"--workspace={workspace}"]
        # Every suffix is misread by some version, and a bare number is MiB.
        sizes = [] if workspace is None else [f"workspace:{workspace}"]
        sizes += [f"{flag}:{pools[name]:.12g}" for name, flag in MEMORY_POOLS.items() if name in pools]
        return [f"--memPoolSize={','.join(sizes)}"] if sizes else []

    def _limits(self) -> list[str]:
        flags = []
        for flag in ("--builderOptimizationLevel", "--maxAuxStreams"):
            option = MANAGED_FLAGS[flag]
            value = getattr(self._settings, option)
            if value is None:
                continue
            if self._has(flag):
                flags.append(f"{flag}={value}")
            else:
                self._leave_out(option)
        return flags

    def _tactic_sources(self) -> list[str]:
        sources = []
        for source in self._settings.tactic_sources:
            name = source[1:]  # after its + or -
            first, gone = TACTIC_SOURCES[name]
            if first <= self._version < gone:
                sources.append(source)
            elif source.startswith("+"):
                self._refusals.append(f"has no tactic source {name}: take it out of tactic_sources")
            else:
                self._leave_out(f"tactic_sources {source}")
        return [f"--tacticSources={','.join(sources)}"] if sources else []

    def _tuning(self) -> list[str]:
        settings = self._settings
        flags = []
        if not settings.tf32:
            flags.append("--noTF32")
        if settings.sparsity != "disable":
            flags.append(f"--sparsity={settings.sparsity}")
        if settings.profiling_verbosity:
            flags.append(f"--profilingVerbosity={settings.profiling_verbosity}")
        return flags

    def _dla(self) -> list[str]:
        if self._settings.dla_core is None:
            return []
        if _WITHOUT_DLA[0] <= self._version < _WITHOUT_DLA[1]:
            self._refusals.append("has no DLA (10.7 is the last before 11.4.1 that has): remove dla_core")
        elif self._typed and self._has("--fp16"):  # trtexec sets the FP16 flag for the DLA, and the library refuses it
            self._refusals.append(
                "cannot build strongly typed (precision: model, strongly_typed) for the DLA: use fp16 or int8 alone, "
                "or remove dla_core"
            )
        flags = [f"--useDLACore={self._settings.dla_core}"]
        if self._settings.gpu_fallback:
            flags.append("--allowGPUFallback")
        return flags

    def _formats(self, side: str, formats: Sequence[str], types: Sequence[str]) -> list[str]:
        if not formats:
            return []
        written = []
        for entry, onnx_type in pair_formats(formats, types):
            kind, _, layout = entry.rpartition(":")
            if self._typed and kind not in ("", onnx_type):
                self._refusals.append(
                    f"cannot make an {side} {kind} when strongly typed ({side}_formats: {entry}): "
                    "give it that type in the ONNX"
                )
            # TensorRT narrows the types that it lacks as it reads the ONNX.
            narrowed = {"fp64": "fp32", "int64": "int32" if self._version < IO_TYPES["int64"] else "int64"}
            kind = kind or narrowed.get(onnx_type, onnx_type)
            if self._has("--fp16") and self._version < IO_TYPES.get(kind, _NEVER):
                self._refusals.append(f"takes no {kind} tensor in {side}_formats: remove that option")
            written.append(f"{kind}:{layout}" if self._has("--fp16") else layout)
        return [f"--{side}IOFormats={','.join(written)}"]


def pair_formats(formats: Sequence[str], types: Sequence[str]) -> list[tuple[str, str]]:
    """Formats go by position, and a single one stands for all tensors."""
    count = max(len(formats), len(types))
    pairs = []
    for index in range(count):
        entry = formats[min(index, len(formats) - 1)]
        kind = types[min(index, len(types) - 1)]
        pairs.append((entry, kind))
    return pairs


def conversion_covers(settings: BuildSettings) -> bool:
    """Whether converting the ONNX to FP16 can follow all of layer_precisions."""
    return settings.precision == "fp16" and set(settings.layer_precisions.values()) <= {"fp16", "fp32"}


def asks_for_bf16_in_vain(settings: BuildSettings, rare_types: Sequence[str]) -> bool:
    """A strongly typed build has BF16 only if the ONNX has: the controller converts to FP16 alone."""
    return settings.precision == "bf16" and "bf16" not in rare_types


def _has(version: tuple[int, ...], flag: str) -> bool:
    first, gone = _FLAG_VERSIONS[flag]
    return first <= version < gone


def _shapes_text(shapes: Mapping[str, Sequence[int]]) -> str:
    return ",".join(f"{name}:{shape_text(shape)}" for name, shape in sorted(shapes.items()))


def _plugin_flags(version: tuple[int, ...], plugins: Sequence[str]) -> list[str]:
    flag = "--staticPlugins" if _has(version, "--staticPlugins") else "--plugins"
    return [f"{flag}={path}" for path in plugins]


class Inference(NamedTuple):
    """One run of an engine: a single inference, or with ``timed`` trtexec's usual benchmark."""

    shapes: Mapping[str, Sequence[int]]
    profile: int = 0
    timed: bool = False
    inputs: Mapping[str, str] | None = None
    export: str | None = None
    raw: bool = False


def _inputs_text(files: Mapping[str, str]) -> str:
    entries = []
    for name, path in files.items():
        quoted = f"'{name}'" if ":" in name else name
        entries.append(f"{quoted}:{path}")
    return ",".join(entries)


def run_arguments(
    engine: str, version: str, inference: Inference, *, plugins: Sequence[str] = (), dla_core: int | None = None
) -> list[str]:
    """They always ask for an inference: --loadEngine --skipInference passes even if the engine does not load."""
    numbers = version_tuple(version)
    flags = [f"--loadEngine={engine}", *_plugin_flags(numbers, plugins)]
    if inference.shapes:
        flags.append(f"--shapes={_shapes_text(inference.shapes)}")
    if inference.profile:
        flags.append(f"--useProfile={inference.profile}")
    if dla_core is not None:
        flags.append(f"--useDLACore={dla_core}")
    if inference.timed:
        flags.append("--percentile=95")
    else:
        flags += ["--warmUp=0", "--duration=0", "--iterations=1"]
    if inference.inputs:
        flags.append(f"--loadInputs={_inputs_text(inference.inputs)}")
    if inference.export:
        flags.append(f"--exportOutput={inference.export}")
    if inference.raw:
        flags.append("--dumpRawBindingsToFile")
    if _has(numbers, "--includeDataTransfers"):  # 11 changed these defaults; with the old ones, timings compare
        flags += ["--includeDataTransfers", "--noCudaGraph", "--noSpinWait"]
    return flags
