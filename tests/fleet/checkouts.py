"""A checkout of the project: its declarations, and its release log, in memory or on disk."""

import contextlib
import json
import shutil

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.recipes import Recipes
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import id_of, is_entry_name
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log


class _Entries:
    def __init__(self):
        self.by_name = {}
        self.waves = {}

    def put(self, entry):
        self.by_name[entry.name] = entry
        if entry.name.startswith("waves/"):
            self.waves[entry.rollout] = {*self.waves.get(entry.rollout, ()), entry.name}

    def entry(self, name):
        return self.by_name[name]

    def wave_names(self, rollout):
        return self.waves.get(rollout, ())


class MemoryLog:
    def __init__(self):
        self._entries = _Entries()
        self._own = set()
        self._read = None
        self.recipes = {}  # each content, by name and identity

    def read(self):
        if self._read is None:
            names = [name for name in self._entries.by_name if "/" not in name]
            self._read = Log(self._entries, names, learned={id_of(name) for name in names if name not in self._own})
        return self._read

    def add(self, entries, *, are_learned=False):
        for entry in entries:
            self._entries.put(entry)
            self._own.update([] if are_learned else [entry.name])
            self._read = None

    def locked(self):
        return contextlib.nullcontext()

    def documents(self):
        """By name, as they are stored."""
        return {name: entry.content for name, entry in self._entries.by_name.items()}

    def own_names(self):
        return self._own

    def pull(self, other):
        for name, entry in other._entries.by_name.items():
            self.add([entry], are_learned=name not in other._own)
        self.recipes.update(other.recipes)

    def scratch(self):
        """For a run that changes nothing."""
        copy = MemoryLog()
        copy.pull(self)
        return copy


class DiskLog(LogDirectories):
    def __init__(self, directory, scratch=None):
        directory.parent.mkdir(parents=True, exist_ok=True)
        super().__init__([directory], scratch=scratch)
        self.directory = directory
        self.recipes = Recipes([directory])
        self._stored = {}

    def _names(self):
        paths = super().documents()
        return {name: path for name, path in paths.items() if is_entry_name(name.removeprefix("learned/"))}

    def documents(self):
        for name, path in self._names().items():
            if name not in self._stored:
                self._stored[name] = json.loads(path.read_bytes())
        return {name.removeprefix("learned/"): content for name, content in self._stored.items()}

    def own_names(self):
        return {name for name in self._names() if not name.startswith("learned/")}

    def pull(self, other):
        if other.directory.exists():
            shutil.copytree(other.directory, self.directory, dirs_exist_ok=True)

    def scratch(self):
        directory = self.directory.parent / "scratch"
        shutil.rmtree(directory, ignore_errors=True)
        return DiskLog(self.directory, scratch=directory)


class Checkout:
    def __init__(self, name, log, wish):
        self.name = name
        self.log = log
        self.wish = wish
        self.seen = {version.content for version in wish.models.values()}  # all that its operator has declared

    def declare(self, **changes):
        self.wish = self.wish.but(**changes)
        self.seen |= {version.content for version in self.wish.models.values()}

    def pull(self, other):
        self.log.pull(other.log)
        self.wish = other.wish
        self.seen |= other.seen
