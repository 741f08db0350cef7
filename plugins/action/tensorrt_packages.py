# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..plugin_utils._ansible.actions import DeviceAction
from ..plugin_utils._declaration.package_source import pin_source
from ..plugin_utils._declaration.sources import Pins, Sources
from ..plugin_utils._declaration.values import Mistakes
from ..plugin_utils._delivery.store import RemoteStore

_STAND_FOR = {"source": "tensorrt_source", "project_dir": "trt_engines_project_dir", "root": "trt_engines_root"}


class ActionModule(DeviceAction):
    why_no_async = None

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for_the_controller = {name: arguments.pop(name, None) for name in _STAND_FOR}
        options = self.options(for_the_controller, _STAND_FOR)
        sources = Sources(Pins(), options.get("project_dir"))
        mistakes = Mistakes()
        source = None
        with mistakes.at("source"):
            source = pin_source(options.get("source"), sources)
        mistakes.raise_any()
        if self.is_async and "deb" in options.get("source", {}):
            raise FleetError("async cannot send a file. Remove it, or give the source a url.", Cause.USAGE)

        def install(source: Any) -> dict[str, Any]:
            for_the_module = {**arguments, "root": options["root"], "source": source}
            return self.module(self.name, {name: value for name, value in for_the_module.items() if value is not None})

        if self.is_async:  # then the module downloads it, unwatched
            return install(source.to_json() if source else None)
        return RemoteStore(self, options["root"], 0).with_source(source, sources, install)
