"""trtexec's option parser, with each release's quirks."""

from __future__ import annotations

from . import flags
from .console import dims

# fmt: off
REPEATABLE = {"--plugins", "--staticPlugins", "--dynamicPlugins", "--setPluginsToSerialize", "--output", "--uffInput"}
SELECTORS = ("--minShapes", "--optShapes", "--maxShapes")
INTEGERS = ("--workspace", "--builderOptimizationLevel", "--maxAuxStreams", "--useDLACore", "--iterations",
            "--useProfile", "--avgRuns", "--avgTiming", "--device", "--maxTactics", "--streams", "--infStreams")
CHOICES = {
    "--precisionConstraints": ("none", "prefer", "obey"),
    "--sparsity": ("disable", "enable", "force"),
    "--profilingVerbosity": ("layer_names_only", "detailed", "none", "default", "verbose"),
}
DATA_TYPES = {"fp32": (8,), "fp16": (8,), "int8": (8,), "int32": (8,), "bool": (10,), "uint8": (10,), "int64": (10,),
              "bf16": (10,), "fp8": (10,), "int4": (10,)}
TENSOR_FORMATS = {"chw", "chw2", "chw4", "hwc8", "chw16", "chw32", "dhwc8", "cdhw32", "hwc", "hwc16", "dhwc",
                  "dla_linear", "dla_hwc4"}
TACTIC_SOURCES = {"CUBLAS": ((8,), (11,)), "CUBLAS_LT": ((8,), (11,)), "CUDNN": ((8,), (11,)),
                  "EDGE_MASK_CONVOLUTIONS": ((8, 4), (99,)), "JIT_CONVOLUTIONS": ((8, 5), (99,))}
# fmt: on
POOLS = ["workspace", "dlaSRAM", "dlaLocalDRAM", "dlaGlobalDRAM", "tacticSharedMem"]
MIB_PER_UNIT = {"B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}


class Rejected(Exception):
    """The parser's error lines."""


def _number(text: str, function: str = "stoi") -> float:
    """As C++ reads one: up to the first character that does not belong."""
    digits = "0123456789" + "." * (function != "stoi")
    end = int(text[:1] in ("+", "-"))
    while end < len(text) and text[end] in digits:
        end += 1
    try:
        return float(text[:end])
    except ValueError:
        raise Rejected(function) from None


def named_values(text: str) -> dict[str, str]:
    """name:value,... where the last colon splits and single quotes around the name are optional."""
    pairs = [item.rpartition(":") for item in text.split(",") if item]
    return {name[1:-1] if name[:1] == name[-1:] == "'" else name: value for name, _, value in pairs}


class Options:
    def __init__(self, args: list[str], version: tuple[int, ...]) -> None:
        self.version = version
        self.values: dict[str, list[str]] = {}
        self.warnings: list[str] = []
        leftovers = self._collect(args)
        self.help = "--help" in self or "-h" in self
        self.input_types = self._io_types("--inputIOFormats")
        self.output_types = self._io_types("--outputIOFormats")
        self.shapes = self._shapes(self.get("--shapes"))
        self.profiles = self._profiles()
        self.pools = self._pools()
        self.precisions = self._precisions()
        self.layer_precisions = named_values(self.get("--layerPrecisions"))
        self._check_values()
        if self.help:
            return
        if not any(self.get(flag) for flag in ("--onnx", "--loadEngine", "--uff", "--deploy")):
            raise Rejected("Model missing or format not recognized")
        if leftovers:
            raise Rejected(*(f"Unknown option: {flag} {value}" for flag, value in sorted(leftovers)))

    def __contains__(self, flag: str) -> bool:
        return flag in self.values

    def get(self, flag: str, default: str = "") -> str:
        return self.values.get(flag, [default])[0]

    def integer(self, flag: str, default: int) -> int:
        return int(_number(self.get(flag))) if flag in self else default

    def real(self, flag: str, default: float) -> float:
        return _number(self.get(flag), "stof") if flag in self else default

    def _collect(self, args: list[str]) -> list[tuple[str, str]]:
        known = flags.known(self.version)
        self._numbered: dict[int, dict[str, str]] = {}
        leftovers, block = [], None
        for arg in args:
            flag, _, value = arg.partition("=")
            if flag == "--profile" and flag in known:
                block = self._numbered.setdefault(int(_number(value)), {})
                continue
            if block is not None and flag in SELECTORS and flag not in block:
                block[flag] = value
                continue
            block = None
            if flag in known and (flag not in self or flag in REPEATABLE):
                self.values.setdefault(flag, []).append(value)
            else:
                leftovers.append((flag, value))
        if self._numbered:
            leftovers += [(flag, self.get(flag)) for flag in SELECTORS if flag in self]
        return leftovers

    def _io_types(self, flag: str) -> list[str]:
        types = []
        for item in filter(None, self.get(flag).split(",")):
            formats = item
            if self.version < (11,):
                kind, colon, formats = item.partition(":")
                if not colon:
                    raise Rejected(f"Invalid IOFormat {item}")
                self._check_type(kind)
                types.append(kind)
            for name in formats.split("+"):
                if name not in TENSOR_FORMATS:
                    raise Rejected(f"Invalid TensorFormat {name}")
        return types

    def _check_type(self, kind: str) -> None:
        if self.version < DATA_TYPES.get(kind, flags.NEVER):
            raise Rejected(f"Invalid DataType {kind}")

    def _shapes(self, text: str) -> dict[str, list[int]]:
        return {
            name: [] if value == "scalar" and self.version >= (10,) else [int(_number(n)) for n in value.split("x")]
            for name, value in named_values(text).items()
        }

    def _profile(self, texts: dict[str, str]) -> dict[str, list[list[int]]]:
        low, best, high = (self._shapes(texts.get(flag, "")) for flag in SELECTORS)
        if self.version < (8, 5) and (low or high) and not (low and best and high):
            raise Rejected("Must specify only --optShapes or all of --minShapes, --optShapes, --maxShapes")
        profile = {}
        for name in {**low, **best, **high}:
            middle = next(given[name] for given in (best, high, low) if name in given)
            profile[name] = [low.get(name, middle), middle, high.get(name, middle)]
            for flag, given in zip(SELECTORS, (low, best, high), strict=False):
                if name not in given and (low or high):
                    self.warnings.append(f"{flag[2:]} is being set to {dims(middle)} for tensor {name}.")
        return profile

    def _profiles(self) -> list[dict[str, list[list[int]]]]:
        if sorted(self._numbered) != list(range(len(self._numbered))):
            raise Rejected("Profile indices must start at 0 and be contiguous")
        blocks = [self._numbered[index] for index in sorted(self._numbered)]
        profiles = [self._profile(block) for block in blocks or [{flag: self.get(flag) for flag in SELECTORS}]]
        chosen = self.integer("--useProfile", 0)
        for name, shape in self.shapes.items():
            profiles[0].setdefault(name, [shape] * 3)
        for name, shapes in profiles[chosen if 0 <= chosen < len(profiles) else 0].items():
            self.shapes.setdefault(name, shapes[1])
        return profiles if any(profiles) else []

    def _pools(self) -> dict[str, float]:
        pools: dict[str, float] = {}
        if "--workspace" in self or self.version < (8, 4):
            pools["workspace"] = self.integer("--workspace", 16)
        for name, size in named_values(self.get("--memPoolSize")).items():
            if name not in POOLS[: 5 if self.version >= (10,) else 4]:
                raise Rejected(f"Unknown memory pool: {name}")
            pools[name] = _number(size, "stod") * (MIB_PER_UNIT.get(size[-1], 1) if self.version >= (10,) else 1)
            if pools[name] < 0:
                raise Rejected(f"Negative memory pool size: {pools[name]:f}")
        return pools

    @property
    def strongly_typed(self) -> bool:
        return "--stronglyTyped" in self or self.version >= (11,)

    def _precisions(self) -> list[str]:
        best = ("fp16", "int8", "bf16")[: 3 if self.version >= (10,) else 2] if "--best" in self else ()
        asked = [name for name in ("fp16", "bf16", "int8", "fp8", "int4") if f"--{name}" in self or name in best]
        if self.strongly_typed:
            problem = "Invalid usage, setting {} mode is not allowed if graph is strongly typed. Disabling it."
            self.warnings += map(problem.format, asked)
            return []
        if "fp8" in asked and "int8" in asked:
            raise Rejected("Invalid usage, fp8 and int8 aren't allowed to be enabled together.")
        if asked and self.version >= (10, 16):
            self.warnings.append("Weakly-typed networks have been deprecated in TensorRT.")
        return asked

    def _check_values(self) -> None:
        for flag in INTEGERS:
            self.integer(flag, 0)
        for flag in ("--duration", "--warmUp"):
            self.real(flag, 0)
        self.percentiles = [_number(word, "stof") for word in self.get("--percentile", "90,95,99").split(",")]
        for flag, choices in CHOICES.items():
            if flag in self and self.get(flag) not in choices:
                raise Rejected(f"Unknown {flag[2:]}: {self.get(flag)}")
        for kind in self.layer_precisions.values():
            self._check_type(kind)
        for item in filter(None, self.get("--tacticSources").split(",")):
            if item[0] not in "+-":
                raise Rejected("Tactic source must be prefixed with + or -, indicating whether it should be enabled")
            first, end = TACTIC_SOURCES.get(item[1:].upper(), (flags.NEVER, flags.NEVER))
            if not first <= self.version < end:
                raise Rejected(f"Unknown tactic source: {item[1:].upper()}")
        if self.get("--loadEngine") and self.get("--saveEngine"):
            raise Rejected("Incompatible load and save engine options selected")
        if self.get("--onnx") and ("--batch" in self or "--maxBatch" in self):
            raise Rejected("The --batch and --maxBatch flags should not be used when the input model is ONNX")
        if "--plugins" in self and self.version >= (8, 6):
            self.warnings.append("--plugins flag has been deprecated, use --staticPlugins flag instead.")
        if "--workspace" in self and self.version >= (8, 4):
            self.warnings.append("--workspace flag has been deprecated by --memPoolSize flag.")

    @property
    def transfers(self) -> bool:
        return "--includeDataTransfers" in self if self.version >= (11,) else "--noDataTransfers" not in self

    @property
    def skips_inference(self) -> bool:
        return "--skipInference" in self or "--buildOnly" in self or "--buildDLAStandalone" in self
