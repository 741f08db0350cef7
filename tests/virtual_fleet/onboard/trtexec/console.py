"""trtexec's log: information on stdout, warnings and errors on stderr."""

from __future__ import annotations

import sys
import time

NO_ENGINE = ("Failed to create engine from model or file.", "Engine set up failed")
NOT_PARSED = ("Failed to parse onnx file", "Parsing model failed", *NO_ENGINE)
NOT_BUILT = ("Building engine failed", *NO_ENGINE)
NOT_SET_UP = ("Network And Config setup failed", *NOT_BUILT)


class Failed(Exception):
    """Ends the run with these error lines and the FAILED verdict."""


class Asserted(Failed):
    """Ends the run with these error lines and no verdict."""


def _log(level: str, lines: tuple[str, ...]) -> None:
    stream = sys.stdout if level in "VI" else sys.stderr
    stream.write("".join(f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [{level}] {line}\n" for line in lines))
    stream.flush()


def verbose(*lines: str) -> None:
    _log("V", lines)


def info(*lines: str) -> None:
    _log("I", lines)


def warn(*lines: str) -> None:
    _log("W", lines)


def error(*lines: str) -> None:
    _log("E", lines)


def banner(word: str, version: tuple[int, ...]) -> None:
    major, minor, patch, build = version
    number = major * (10000 if major >= 10 else 1000) + minor * 100 + patch
    tag = f" [b{build}]" if version >= (10, 4) else ""
    print(f"&&&& {word} TensorRT.trtexec [TensorRT v{number}]{tag} # {' '.join(sys.argv)}", flush=True)


def dims(shape: list[int]) -> str:
    return "x".join(map(str, shape))


def bracketed(shape: list[int]) -> str:
    return f"[{','.join(map(str, shape))}]"
