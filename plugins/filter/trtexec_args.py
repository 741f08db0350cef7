# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: trtexec_args
short_description: The trtexec arguments that build a model with a version of TensorRT
version_added: 0.1.0
description:
  - Right for TensorRT 8.2 to 11. What the release cannot do is an error, and a tuning hint that it lacks a warning.
  - It does not open the ONNX, so shapes and layer names are passed on as they are given.
  - Where FP16 needs a converted ONNX, the arguments name C(<stem>.fp16.onnx), with a warning.
author: The edgefleet.jetson maintainers
positional: version
options:
  _input:
    description: A model, as in C(trt_engines_models).
    type: dict
    required: true
  version:
    description: The version of TensorRT, in quotes.
    type: str
    required: true
  engine:
    description: Where the engine is saved. By default C(<name>.engine).
    type: str
  memory_mib:
    description: The device's RAM, a quarter of which limits the default workspace.
    type: int
"""

EXAMPLES = r"""
- name: Show the build command
  ansible.builtin.debug:
    msg: "{{ trt_engines_models[0] | edgefleet.jetson.trtexec_args('10.3.0') }}"
"""

RETURN = r"""
_value:
  description: The arguments, without the program.
  type: list
  elements: str
"""

import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.display import Display

from ..module_utils._builders.trtexec import TrtexecBuilder
from ..module_utils._contract.report import Installation
from ..module_utils._errors import FleetError
from ..module_utils._tensorrt.arguments import BuildCommand, BuildFiles, ModelTraits
from ..module_utils._tensorrt.versions import version_text
from ..plugin_utils._declaration import fitting, options, values
from ..plugin_utils._declaration.variables import plain


def _arguments(model: Any, version: str, engine: str | None, memory_mib: int | None) -> list[str]:
    if not re.match(r"\d{1,4}(\.\d{1,4})*($|-)", version):
        raise FleetError(f"{version!r} is not a TensorRT version, such as '10.3.0'.")
    declared = values.nested(options.MODEL)(model)
    if "onnx" not in declared or "layer_precisions_file" in declared:
        raise FleetError("the filter opens no file: it needs onnx, and layer_precisions in place of a file of them.")
    settings = options.build_settings(declared).on_device(memory_mib)
    fitting.require_coherent(settings)
    onnx = declared["onnx"]
    name = declared.get("name", PurePosixPath(onnx).stem)
    warnings = []
    if settings.precision == "int8" and "calibration_cache" not in declared:
        warnings.append(f"int8 with no calibration_cache gives wrong answers unless {onnx} has Q/DQ nodes")
    if settings.fp32_on_overflow:
        warnings.append("layer_precisions: auto is left out, since finding the layers takes the ONNX")
    if TrtexecBuilder(Installation("trtexec", version, [])).converts(settings):
        onnx = posixpath.splitext(onnx)[0] + ".fp16.onnx"
        warnings.append(f"a strongly typed build has no --fp16, so {onnx} must be the model converted to FP16")
    plugins = declared.get("plugins", []) + declared.get("device_plugins", [])
    files = BuildFiles(onnx, engine or f"{name}.engine", declared.get("calibration_cache"), plugins)
    command = BuildCommand(settings, version, files, ModelTraits())
    for warning in (*warnings, *command.warnings):
        Display().warning(f"trtexec_args: {warning}")
    return command.arguments


def trtexec_args(model: Any, version: Any, engine: str | None = None, memory_mib: int | None = None) -> list[str]:
    try:
        memory = values.integer(4, 1 << 30)(memory_mib) if memory_mib else None
        return _arguments(plain(model), version_text(version, "the version"), engine, memory)
    except FleetError as error:
        raise AnsibleFilterError(f"trtexec_args: {error.message}") from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"trtexec_args": trtexec_args}
