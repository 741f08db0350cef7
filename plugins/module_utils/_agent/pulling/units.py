# GNU General Public License v3.0+ (see COPYING)
"""What starts the agent: a launcher that no order changes, and its timer."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Iterator

from ..._errors import Cause, FleetError
from ..._store.layout import Store
from ..._system import systemd
from ..._system.base import Step
from ..._system.files import make_directory, read_text, remove, write_file
from ..._system.process import run
from .. import boot_unit

LAUNCHER = Path("/usr/local/sbin/edgefleet-pull")
SERVICE = "edgefleet-pull.service"
TIMER = "edgefleet-pull.timer"
# An agent that ends with any other status but 0 has crashed.
FAILED = 3
RUN_AGAIN = 4
_MOST_JITTER_SECONDS = 60
_SECONDS_AFTER_BOOT = 20

_LAUNCHER_TEXT = """\
#!{python} -I
import argparse, os, subprocess, sys

ROOT = {root!r}
parser = argparse.ArgumentParser(description="Do this device's order, and report. It returns when that is done.")
parser.add_argument("--from", dest="stick", metavar="DIR", help="a copy of the store, such as on a USB stick")
parser.add_argument("--when-due", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
if os.geteuid():
    sys.exit("edgefleet-pull needs root. Run it with sudo.")
how = ["due" if options.when_due else "now", *([os.path.abspath(options.stick)] if options.stick else [])]


def run(agent):
    try:
        return subprocess.call([sys.executable, "-I", agent, "pull", *how, ROOT])
    except KeyboardInterrupt:
        sys.exit("Interrupted. A build that has started goes on by itself.")


status = {again}
while status == {again}:
    status = run({agent!r})
    if status > 0 and status not in ({failed}, {again}) and os.path.exists({earlier!r}):
        status = run({earlier!r})
sys.exit(1 if status else 0)
"""


def launcher_text(store: Store) -> str:
    return _LAUNCHER_TEXT.format(
        python=sys.executable,
        root=str(store.root),
        agent=str(store.agent),
        earlier=str(store.earlier_agent),
        again=RUN_AGAIN,
        failed=FAILED,
    )


def service_text(store: Store) -> str:
    return f"""\
[Unit]
Description=Fetch and do this device's order
RequiresMountsFor={store.root}
After=network-online.target {boot_unit.unit_name(store)}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart={LAUNCHER} --when-due
"""


def timer_text(every: int) -> str:
    """No setting goes by the wall clock."""
    jitter = max(1, min(every // 5, _MOST_JITTER_SECONDS))
    return f"""\
[Unit]
Description=Poll for this device's order

[Timer]
OnBootSec={min(every, _SECONDS_AFTER_BOOT)}
OnUnitInactiveSec={every}
RandomizedDelaySec={jitter}
AccuracySec=1

[Install]
WantedBy=timers.target
"""


def _launcher_is_for(store: Store) -> bool:
    return f"ROOT = {str(store.root)!r}\n" in (read_text(LAUNCHER) or "")


def _install_launcher(store: Store) -> None:
    write_file(make_directory(LAUNCHER.parent) / LAUNCHER.name, [launcher_text(store).encode()], 0o755)


def _install_timer(store: Store, every: int) -> None:
    systemd.write_unit(SERVICE, service_text(store))
    systemd.install(TIMER, timer_text(every))
    systemd.control("restart", [TIMER])


def stop_polling() -> None:
    run(["systemctl", "stop", SERVICE])


def require_possible(store: Store) -> None:
    if not systemd.is_usable():
        raise FleetError("A device that pulls needs systemd, and root. Unset edgefleet_pull for it.", Cause.SERVICE)
    if LAUNCHER.exists() and not _launcher_is_for(store):
        message = "It pulls already, for another trt_engines_root, and a device can pull for one. Uninstall that first."
        raise FleetError(message, Cause.USAGE)


def install_steps(store: Store, every: int) -> Iterator[Step]:
    if read_text(LAUNCHER) != launcher_text(store):
        yield Step(f"install {LAUNCHER}", partial(_install_launcher, store))
    has_units = systemd.unit_text(SERVICE) == service_text(store) and systemd.is_installed(TIMER, timer_text(every))
    if not (has_units and systemd.is_running(TIMER)):
        yield Step(f"start {TIMER}", partial(_install_timer, store, every))


def _remove() -> None:
    run(["systemctl", "stop", TIMER, SERVICE])
    systemd.uninstall(TIMER)
    systemd.uninstall(SERVICE)
    remove(LAUNCHER)


def removal_steps(store: Store) -> Iterator[Step]:
    if _launcher_is_for(store):
        yield Step(f"remove {TIMER} and {LAUNCHER}", _remove)
