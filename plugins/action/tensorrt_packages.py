# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._remote.link import DeviceAction
from ..plugin_utils._remote.options import module_options
from ..plugin_utils._versions import VersionWish


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = module_options(
            arguments,
            version={"type": "raw"},
            hold={"type": "bool", "default": True},
            lock_timeout={"type": "int", "default": 600},
        )
        wish, version, problem = VersionWish(options.pop("version")), None, None
        board = self.module("jetson_facts", {})["ansible_facts"]["jetson"]
        if not board["is_jetson"]:
            raise FleetError("This host is no Jetson. Install its TensorRT by NVIDIA's guide.", "not_a_jetson")
        found = board["tensorrt"]
        if not (found["version"] and found["trtexec"] and wish.matches(found["version"])):
            if found["version"] and wish.matches(found["version"]):
                wish = VersionWish(found["version"])  # only trtexec is missing: the library stays as it is
            offer = self.call(
                "_engine_job", operation="offers", update=not self.check_mode, lock_timeout=options["lock_timeout"]
            )
            if self.check_mode and not offer["versions"]:
                return _result([f"install TensorRT {wish.text}".strip()])
            version, problem = wish.newest(offer["versions"], offer["problem"]), offer["problem"]
        try:
            reply = self.call(
                "_engine_job", operation="install", version=version, check_mode=self.check_mode, **options
            )
        except FleetError as error:
            raise (
                FleetError(problem["message"], problem["cause"]) if problem and error.cause == "apt" else error
            ) from None
        return _result(reply["changes"])


def _result(changes: list[str]) -> dict[str, Any]:
    return {"changed": bool(changes), "changes": changes, "diff": {"prepared": "\n".join(changes)}}
