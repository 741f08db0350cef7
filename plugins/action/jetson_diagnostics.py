# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

import base64
import urllib.parse
from pathlib import Path
from typing import Any

from ..module_utils._system.files import make_directory, write_file
from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._transport.store import RemoteStore


class ActionModule(DeviceAction):
    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = self.options(arguments, {"root": "trt_engines_root"}, dest=str)
        directory = Path(options.get("dest", "diagnostics")).expanduser().absolute()
        path = directory / f"{urllib.parse.quote(self.host, safe='')}.tar.gz"
        if not self.check_mode:
            archive = RemoteStore(self, options["root"], 0).ask("diagnostics")
            make_directory(path.parent)
            write_file(path, [base64.b64decode(archive)])
            self.progress(None, f"wrote {path}")
        return {"changed": False, "path": str(path)}
