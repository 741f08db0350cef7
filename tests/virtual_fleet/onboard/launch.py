"""The entry point of every stand-in: logs the call and runs the tool."""

from __future__ import annotations

import os
import sys

from . import state

# Where a stand-in is installed: its module and function.
TOOLS = {
    "/usr/sbin/nvpmodel": ("nvpmodel", "main"),
    "/usr/bin/jetson_clocks": ("jetson_clocks", "main"),
    "/usr/bin/systemctl": ("systemctl", "main"),
    "/usr/bin/systemd-run": ("systemd_run", "main"),
    "/usr/sbin/reboot": ("systemctl", "reboot"),
    "/usr/sbin/poweroff": ("systemctl", "poweroff"),
    "/usr/sbin/halt": ("systemctl", "poweroff"),
    "/usr/sbin/shutdown": ("systemctl", "shutdown"),
    "/usr/bin/dmesg": ("logs", "dmesg"),
    "/usr/bin/journalctl": ("logs", "journalctl"),
    "/usr/sbin/swapon": ("swap", "swapon"),
    "/usr/sbin/swapoff": ("swap", "swapoff"),
}
CALL = ""


def script(tool: str, module: str, function: str, *extra: str) -> str:
    """The text of the executable that stands in for a tool."""
    return (
        f"#!{os.path.realpath('/usr/bin/python3')} -IS\n"
        "import sys\n"
        "sys.path.insert(0, '/.bench/code')\n"
        "from onboard.launch import launch\n"
        f"launch{(tool, module, function, *extra)!r}\n"
    )


def oom_score_adj() -> int:
    return int(state.read("/proc/self/oom_score_adj"))


def launch(tool: str, module: str, function: str, *extra: str) -> None:
    start = state.host_time()
    call = f"{start}-{os.getpid()}"
    names = sorted(entry.partition("=")[0] for entry in state.read("/proc/self/environ").split("\0") if entry)
    state.record(
        call,
        tool=tool,
        argv=sys.argv,
        boot_id=state.read(f"{state.RUNTIME}/boot_id"),
        start=start,
        end=None,
        returncode=None,
        uid=os.geteuid(),
        oom_score_adj=oom_score_adj(),
        environment=names,
    )
    resume(call, module, function, *extra)


def resume(call: str, module: str, function: str, *extra: str) -> None:
    """Run a call that is already logged, possibly in another interpreter than the one that logged it."""
    global CALL
    CALL = call
    tool = getattr(__import__(f"onboard.{module}", fromlist=[function]), function)
    try:
        status = tool(sys.argv[1:], *extra)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        status = stop.code if isinstance(stop.code, int) else 1
    sys.stdout.flush()
    sys.stderr.flush()
    state.record(call, end=state.host_time(), returncode=status)
    os._exit(status)
