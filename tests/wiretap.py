"""Stands in front of ssh, and keeps what each session sends and receives.

If the directory holds a file `cut`, the link is dead once that many bytes have been sent.
"""

import os
import subprocess
import sys
import threading
from pathlib import Path

directory = Path(os.environ["WIRETAP"])
if "-O" in sys.argv:
    os.execvp("ssh", ["ssh", *sys.argv[1:]])
cut, room = directory / "cut", float("inf")
if cut.exists():
    room = int(cut.read_text()) - sum(path.stat().st_size for path in directory.glob("*.sent"))
if room <= 0:
    sys.exit(255)
session = directory / str(os.getpid())
session.with_suffix(".argv").write_text("\n".join(sys.argv))
ssh = subprocess.Popen(["ssh", *sys.argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def pump(source, target, suffix, limit):
    with session.with_suffix(suffix).open("wb", buffering=0) as record, target:
        while block := os.read(source, 1 << 16):
            record.write(block)
            if record.tell() > limit:
                ssh.kill()
                os._exit(255)
            target.write(block)
            target.flush()


threading.Thread(target=pump, args=(0, ssh.stdin, ".sent", room), daemon=True).start()
pump(ssh.stdout.fileno(), open(1, "wb", closefd=False), ".received", float("inf"))  # noqa: SIM115
os._exit(ssh.wait())
