# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: build_facts
short_description: Show each host's build facts, and group hosts by them
version_added: 0.1.0
description:
  - Gives each host that has facts the variable C(trt_build_facts), and puts it in groups by TensorRT version
    (C(trt_10_3)), module (C(jetson_orin_nano_8gb)) and status (C(trt_stale)), and in C(trt_degraded) if an engine is.
  - The facts are in C(.build_facts/) beside this source, and the release log is in C(.releases/).
  - The source's name must end in C(build_facts.yml) and sort after the files that define the hosts. It adds no host.
  - With several sources, as in C(-i site1 -i site2), a host belongs to the first one that comes after it.
author: The edgefleet.jetson maintainers
extends_documentation_fragment:
  - ansible.builtin.constructed
options:
  plugin:
    description: The name of this plugin.
    type: str
    required: true
    choices: [edgefleet.jetson.build_facts]
"""

EXAMPLES = r"""
# inventory/zz-build_facts.yml
plugin: edgefleet.jetson.build_facts
keyed_groups:
  - key: trt_build_facts.device.jetpack
    prefix: jetpack
compose:
  engine_names: trt_build_facts.engines | list
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.plugins.inventory import BaseInventoryPlugin, Constructable
from ansible.release import __version__ as ansible_version
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils._errors import FleetError, explain
from ..plugin_utils._facts import (
    DETAIL,
    DIRECTORIES_VARIABLE,
    DIRECTORY_NAME,
    DIRECTORY_VARIABLE,
    Detail,
    FactsStore,
)
from ..plugin_utils._fleet.verdicts import Status

# From 2.19 on, a string is text unless it is marked as a template, and marking the rest only costs time.
_TEMPLATES_EVERYTHING = ansible_version.startswith("2.18.")
_PREFIX_BY_BUILDER = {"rtx": "trt_rtx"}


def _groups(facts: Mapping[str, Any]) -> Iterator[str]:
    version = facts["tensorrt"].get("version")
    module = facts["device"].get("module")
    yield f"trt_{facts.get('status')}"
    if version:
        prefix = _PREFIX_BY_BUILDER.get(facts["tensorrt"].get("builder"), "trt")
        major_and_minor = str(version).split(".")[:2]
        yield "_".join([prefix, *major_and_minor])
    if module:
        yield f"jetson_{module}"
    if any(isinstance(engine, dict) and engine.get("degraded") for engine in facts["engines"].values()):
        yield "trt_degraded"


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "edgefleet.jetson.build_facts"

    def verify_file(self, path: str) -> bool:
        return super().verify_file(path) and path.endswith(("build_facts.yml", "build_facts.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache=cache)
        self._read_config_data(path)
        store = FactsStore(Path(path).absolute().parent / DIRECTORY_NAME)
        directory = wrap_var(str(store.directory))
        inventory.groups["all"].vars.setdefault(DIRECTORY_VARIABLE, directory)  # for hosts that come after every source
        inventory.groups["all"].vars.setdefault(DIRECTORIES_VARIABLE, []).append(directory)
        if not inventory.hosts and store.hosts():
            self.display.warning(f"{path} is read before any host is defined. Give it a name that sorts last.")
        stores = {host: self._store_of(host, store, directory) for host in inventory.hosts}
        detail = Detail(os.environ.get(DETAIL, Detail.FACTS))
        if detail != Detail.DIRECTORIES:
            self._show_facts(stores, groups_only=detail == Detail.GROUPS)

    def _store_of(self, host: str, store: FactsStore, directory: str) -> FactsStore:
        """The store with that host's facts. ``store`` is this source's, and ``directory`` its path as a variable."""
        host_directory = self.inventory.hosts[host].vars.setdefault(DIRECTORY_VARIABLE, directory)
        if host_directory == directory:
            return store
        host_store = FactsStore(Path(host_directory))
        try:
            store.move_to(host_store, host)  # version 0.1.0 kept every site's facts beside the last source
        except OSError as error:
            self.display.warning(explain(error).message)
        return host_store

    def _show_facts(self, stores: Mapping[str, FactsStore], *, groups_only: bool) -> None:
        constructed = {name: self.get_option(name) for name in ("compose", "groups", "keyed_groups", "strict")}
        needs_history = not groups_only or "history" in str(constructed)
        members: dict[str, list[str]] = {}
        if groups_only:  # the command takes a group that is missing for a sign that a later source needs the facts
            members = {f"trt_{name}": [] for name in (*Status, "degraded")}
        for host, store in stores.items():
            variables = self.inventory.hosts[host].vars
            if "trt_build_facts" in variables:
                continue
            try:
                facts = store.read(host, needs_history=needs_history)
            except (FleetError, OSError) as error:
                self.display.warning(explain(error).message)
                continue
            if facts:
                # Not set_variable, which from 2.19 on copies and tags every value of every host.
                variables["trt_build_facts"] = wrap_var(facts) if _TEMPLATES_EVERYTHING else facts
                for group in _groups(facts):
                    members.setdefault(group, []).append(host)
                self._construct(host, **constructed)
                if groups_only:
                    self.inventory.hosts[host].vars["trt_build_facts"] = None
        self._add_groups(members)

    def _add_groups(self, members: Mapping[str, list[str]]) -> None:
        for name, hosts in members.items():
            group = self.inventory.add_group(re.sub(r"\W", "_", name, flags=re.ASCII))
            for host in hosts:
                self.inventory.add_child(group, host)

    def _construct(self, host: str, *, compose: Any, groups: Any, keyed_groups: Any, strict: bool) -> None:
        if compose or groups or keyed_groups:
            variables = self.inventory.get_host(host).get_vars()
            self._set_composite_vars(compose, variables, host, strict=strict)
            self._add_host_to_composed_groups(groups, variables, host, strict=strict)
            self._add_host_to_keyed_groups(keyed_groups, variables, host, strict=strict)
