"""The start of trtexec: the loader, the parser and the help. All that is cheap, and needs no library."""

from __future__ import annotations

import os
import sys

from .. import launch, state
from . import console, flags, loader
from .options import Options, Rejected


def main(args: list[str], compiled: str) -> int:
    version = tuple(map(int, compiled.split(".")))
    if not loader.find(f"libnvinfer.so.{version[0]}"):
        problem = f"libnvinfer.so.{version[0]}: cannot open shared object file: No such file or directory"
        print(f"{sys.argv[0]}: error while loading shared libraries: {problem}", file=sys.stderr)
        return 127
    console.banner("RUNNING", version)
    try:
        wants_help = not args or Options(args, version).help
    except Rejected as rejection:
        print(flags.help_text(version), flush=True)
        console.error(*rejection.args)
        console.banner("FAILED", version)
        return 1
    if wants_help:
        print(flags.help_text(version))
        if not args and version < (11, 1):
            console.banner("PASSED", version)
        return 0
    return _continue_with_libraries(compiled)


def _continue_with_libraries(compiled: str) -> int:
    """The rest may need onnxruntime, and so goes on, as the same process, in the interpreter that has it."""
    python = state.read("/.bench/code/python")
    code = (
        "import sys; sys.path[:0] = ['/.bench/code']; sys.path.append('/.bench/site'); del sys.argv[0]; "
        f"from onboard.launch import resume; resume({launch.CALL!r}, 'trtexec.run', 'main', {compiled!r})"
    )
    environment = {**os.environ, "LD_LIBRARY_PATH": "/.bench/python/lib", "OPENBLAS_NUM_THREADS": "1"}
    environment["CALLERS_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    os.execve(python, [python, "-IS", "-c", code, *sys.argv], environment)
