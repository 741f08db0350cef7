"""Real shared objects that stand in for NVIDIA's, so that the real loader and ldconfig decide which one loads."""

import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from .borrowed import CACHE

_STAMP = 'const volatile char stamp[] = "version {}";\n'
# The first is the banner's number. The build's has a function from TensorRT 10 on.
_VERSION_FUNCTIONS = """
static int part(int index) {
    int value = 0;
    for (const volatile char *at = stamp + 8; *at && index >= 0; at++)
        if (*at == '.') index--; else if (!index) value = 10 * value + *at - '0';
    return value;
}
int getInferLibVersion(void) { return part(0) * (part(0) < 10 ? 1000 : 10000) + part(1) * 100 + part(2); }
"""
_BUILD_FUNCTION = "int getInferLibBuildVersion(void) { return part(3); }\n"


@functools.cache
def shared_object(soname: str, version: str, needs: tuple[str, ...] = ()) -> bytes:
    source = _STAMP.format(version)
    if soname.startswith("libnvinfer.so."):
        source += _VERSION_FUNCTIONS + _BUILD_FUNCTION * (int(version.partition(".")[0]) >= 10)
    target = CACHE / f"library-{hashlib.sha256(repr((soname, source, needs)).encode()).hexdigest()[:16]}"
    if not target.exists():
        CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            for name in needs:
                Path(scratch, name).write_bytes(shared_object(name, "0"))
            flags = ["-shared", "-fPIC", "-nostdlib", "-s", f"-Wl,-soname,{soname},-Bsymbolic,--no-as-needed"]
            command = ["cc", *flags, "-o", "made", *(f"./{name}" for name in needs), "-x", "c", "-"]
            subprocess.run(command, input=source.encode(), cwd=scratch, check=True)
            os.replace(Path(scratch, "made"), target)
    return target.read_bytes()
