"""Remembers what onnx, onnxruntime and TensorRT-RTX answered, by content, for every device of every fleet.

Importing them costs seconds, and a test run asks the same few questions hundreds of times.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib
import marshal
import os
from contextlib import suppress
from typing import Any

from .. import state

DIRECTORY = "/.bench/results"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def ask(function: str, key: object, *args: object) -> Any:
    """The result of `module.function(*args)` in this package, where `key` holds all that it depends on."""
    name = digest(repr((state.read("/.bench/code/salt"), function, key)).encode())
    umask = os.umask(0)
    descriptor = os.open(f"{DIRECTORY}/{name}", os.O_RDWR | os.O_CREAT, 0o666)
    os.umask(umask)
    with open(descriptor, "r+b") as file:
        # Devices that ask at once wait for the first. What a reset cut short fails to load and is computed again.
        fcntl.flock(file, fcntl.LOCK_EX)
        with suppress(EOFError, ValueError, TypeError):
            return marshal.loads(file.read())
        module, _, attribute = function.partition(".")
        result = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)(*args)
        file.seek(0)
        file.truncate()
        marshal.dump(result, file)
        return result
