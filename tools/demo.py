"""`make demo`: the headline command on three virtual Orins, or on this machine where those cannot be had."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from edgefleet.programs import ansible_environment
from tests.virtual_fleet import Fleet, FleetError, models, unavailable_reason

_CHECKOUT = Path(__file__).resolve().parents[1]
_DEMO = Path(".demo")
_INVENTORY = _DEMO / "inventory"
_LOCAL_STORE = _DEMO / "local-store"
_DEVICES = {"orin-01": "orin-nano-jp6.2", "orin-02": "orin-nano-jp6.2", "orin-03": "orin-nx-jp6.2"}
# With -i, no host that the user has added to the checkout's inventory can be reached.
_COMMAND = ["ansible-playbook", "rebuild_engines.yml", "-l", "orin_fleet", "-i", str(_INVENTORY)]


def _down() -> None:
    if _LOCAL_STORE.is_symlink():
        shutil.rmtree(_LOCAL_STORE.resolve(), ignore_errors=True)
    elif _INVENTORY.exists():
        Fleet(_DEMO).down()
    shutil.rmtree(_DEMO, ignore_errors=True)


def _boot() -> str | None:
    """Why there is no virtual fleet, if there is none."""
    try:
        reason = unavailable_reason()
        if not reason:
            Fleet.up(_DEMO, _DEVICES)
    except FleetError as error:
        return str(error)
    return reason


def _use_this_machine() -> dict[str, Any]:
    shutil.rmtree(_DEMO, ignore_errors=True)
    _INVENTORY.mkdir(parents=True)
    # Not in the checkout, whose directories others may be able to write.
    _LOCAL_STORE.symlink_to(tempfile.mkdtemp(prefix="edgefleet-demo-"))
    (_INVENTORY / "00-hosts.yml").write_text("orin_fleet:\n  hosts:\n    localhost:\n")
    shutil.copy("inventory/zz-build_facts.yml", _INVENTORY)
    return {
        "ansible_connection": "local",
        "ansible_become": False,
        "ansible_python_interpreter": sys.executable,
        "tensorrt_version": None,
        "trt_engines_builder": "rtx",
        "trt_engines_verify": False,
        "trt_engines_root": str(_LOCAL_STORE.resolve()),
    }


def _declare(overrides: dict[str, Any]) -> None:
    model = {
        "name": "xfeat_backbone",
        "onnx": str(models.backbone(_DEMO / "xfeat_backbone.onnx")),
        "precision": "fp16",
        "shapes": {"image": {"min": "1x3x240x320", "opt": "1x3x640x640", "max": "1x3x1088x1920"}},
        "check": {"max_relative_error": 0.02},
    }
    variables = {
        "jetson_power_mode": "MAXN_SUPER",
        "jetson_power_lock_clocks": True,
        "tensorrt_version": "10.3",
        "trt_engines_models": [model],
    }
    (_INVENTORY / "group_vars").mkdir(exist_ok=True)
    (_INVENTORY / "group_vars" / "orin_fleet.yml").write_text(yaml.safe_dump({**variables, **overrides}))


def _show_facts(hosts: Iterable[str]) -> None:
    print("trt_build_facts, as the inventory now has them:\n")
    for host in hosts:
        command = ["ansible-inventory", "-i", str(_INVENTORY), "--host", host]
        shown = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        facts = json.loads(shown.stdout)["trt_build_facts"]
        device, engine = facts["device"], facts["engines"]["xfeat_backbone"]
        proof = "verified" if engine["verified"] else "not verified"
        board = f"{device['module']} in {device['power_mode']}" if device["module"] else "no Jetson"
        print(f"  {host}: {facts['status']}, {board}, {facts['tensorrt']['builder']} {facts['tensorrt']['version']}")
        print(f"    {engine['path']}: {engine['precision']}, sha256 {engine['sha256'][:12]}, {proof}")


def main() -> int:
    os.chdir(_CHECKOUT)
    os.environ.update(ansible_environment())
    _down()
    if sys.argv[1:] == ["down"]:
        return 0
    print("Booting three virtual Orins. They are stand-ins, so their timings mean nothing.", flush=True)
    reason = _boot()
    if reason:
        print(f"No virtual fleet here: {reason}\nBuilding on this machine with TensorRT-RTX instead.", flush=True)
    hosts = ["localhost"] if reason else list(_DEVICES)
    _declare(_use_this_machine() if reason else {})
    print("$", *_COMMAND, flush=True)
    status = subprocess.run(_COMMAND, stdin=subprocess.DEVNULL).returncode
    if not status:
        _show_facts(hosts)
    print(f"\nRun it again:  . .venv/bin/activate; {' '.join(_COMMAND)}")
    print(f"See all facts: ansible-inventory -i {_INVENTORY} --host {hosts[0]}")
    print(f"{'Clean up:' if reason else 'Stop the fleet:':14} make demo-down")
    return status


if __name__ == "__main__":
    sys.exit(main())
