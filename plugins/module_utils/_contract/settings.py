# GNU General Public License v3.0+ (see COPYING)
"""How one engine is to be built."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Dict, List, Mapping, Sequence

from .codec import Record

DEFAULT_LEVEL = 3
_DEFAULT_WORKSPACE_MIB = 2048
NOT_ON_THE_DLA = ("fp32", "bf16")
POINTS = ("min", "opt", "max")

# Input name: {"min": [...], "opt": [...], "max": [...]}. For a shape tensor these are its values.
Profile = Dict[str, Dict[str, List[int]]]


class BuildSettings(Record):
    precision: str = "fp32"
    allow_fp16: bool = False
    strongly_typed: bool = False
    profiles: list[Profile] = field(default_factory=list)
    workspace_mib: int | None = None
    memory_pools_mib: dict[str, float] = field(default_factory=dict)
    optimization_level: int | None = None
    max_aux_streams: int | None = None
    tf32: bool = True
    sparsity: str = "disable"
    layer_precisions: dict[str, str] = field(default_factory=dict)
    fp32_on_overflow: bool = False  # layer_precisions: auto
    precision_constraints: str = "obey"
    dla_core: int | None = None
    gpu_fallback: bool = True
    input_formats: list[str] = field(default_factory=list)
    output_formats: list[str] = field(default_factory=list)
    tactic_sources: list[str] = field(default_factory=list)
    profiling_verbosity: str | None = None
    compute_capabilities: list[str] = field(default_factory=list)
    extra_args: list[str] = field(default_factory=list)

    @property
    def level(self) -> int:
        return DEFAULT_LEVEL if self.optimization_level is None else self.optimization_level

    @property
    def uses_fp16(self) -> bool:
        return self.precision == "fp16" or self.allow_fp16

    def on_device(self, memory_mib: int | None) -> BuildSettings:
        """Fill in the default workspace. CPU and GPU share the memory, so the workspace gets at most a quarter."""
        if self.workspace_mib is not None:
            return self
        quarter = memory_mib // 4 if memory_mib else _DEFAULT_WORKSPACE_MIB
        return self.replace(workspace_mib=min(_DEFAULT_WORKSPACE_MIB, quarter))

    def summary(self) -> dict[str, Any]:
        """The settings as the facts show them: without the shapes, which are listed once for all attempts."""
        shown = {"precision": self.precision, "optimization_level": self.level, **self.to_json()}
        shown.pop("profiles", None)
        return shown


def describe(summary: Mapping[str, Any]) -> str:
    words = [summary["precision"], f"level {summary['optimization_level']}"]
    if summary.get("max_aux_streams") == 0:
        words.append("no aux streams")
    if summary.get("workspace_mib"):
        words.append(f"workspace {summary['workspace_mib']} MiB")
    return ", ".join(words)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"
