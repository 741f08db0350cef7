"""The real delivery, `reconcile`, store, recipes and files of the log, with a builder that costs nothing."""

import contextlib
import functools
import hashlib
import io
import itertools
import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import boot_unit, health, launch
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.serving import serve
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import facts, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Action, Options, Order
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError, explain
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import preflight, probation
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.running import run_job
from ansible_collections.edgefleet.jetson.plugins.module_utils._store import room
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.contents import StoreContents
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import open_jobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.orders import log_entries
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import busy, systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.releases import Target
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.sources import Pins
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery import store as remote_store
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.link import Link
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.push import PushedDevice, PushOptions
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation

from tests.fleet.board import LONG_PROBATION, Board
from tests.fleet.checkouts import DiskLog
from tests.fleet.wishes import model_of
from tests.fleet.world import World
from tests.in_process import plug_in

_UNSUPPORTED = "[E] [TRT] ModelImporter.cpp:951: No importer registered for op: Odd.\n&&&& FAILED"
_IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None


class DirectLink(Link):
    is_local = False

    def __init__(self, board):
        self._board = board

    def call(self, request, body=None):
        board = self._board
        board.require_on(is_in_turn=True)
        if request["operation"] == "watch":  # a job that is watched is resumed
            board.is_working = any(job.number == request["job"] for job in open_jobs(board.store)) or board.is_working
        if request["operation"] in ("watch", "wait") and board.is_working:
            board.finish_job()
        if request["operation"] == "watch":
            board.await_verdict(request["job"])
        board.world.current = board
        try:
            reply = serve(json.loads(json.dumps(request)), io.BytesIO(b"".join(body.blocks()) if body else b""))
        except OSError as error:
            raise explain(error) from None
        return json.loads(json.dumps(reply))

    def worker(self):
        return b"the worker"

    def progress(self, model, phase, seconds=0):
        pass

    def reconnect(self):
        pass

    def module(self, name, arguments):
        raise AssertionError("every request is served directly")

    pipe = module


class RealBoard(Board):
    def flash(self):
        self.directory = self.world.directory / "boards" / self.name
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)
        self.store = Store(self.directory / "store")
        self.is_working = False

    def live(self):
        return {path.stem: path.read_text().partition("#")[0] for path in self.store.current.glob("*.engine")}

    def loads(self):
        return all(path.read_text().split("#")[1] == self.tensorrt for path in self.store.current.glob("*.engine"))

    def entries(self):
        return set(log_entries(self.store))

    def is_marked(self):
        return self.store.turn.exists()

    def job(self):
        return next((job.read().job for job in open_jobs(self.store)), None)

    def work(self):
        self.world.current = self
        files = open_jobs(self.store)[-1]
        run_job(Context(self.store, files.read().job, files), files)
        return files.result()

    def probation(self):
        terms = StoreContents(self.store).open_probation
        return terms.probation if terms else None

    def watch(self):
        self.world.current = self
        probation.watch(self.store, self.probation().job, [0, *[LONG_PROBATION] * 4])

    def device(self, asked, run, *, is_in_turn):
        options = PushOptions(
            read_only=not run.changes_hosts, is_in_turn=is_in_turn, may_go_away=asked.options.until_done
        )
        target = Target(Operation(asked.options.operation), self.world.declaration(self, asked))

        return PushedDevice(DirectLink(self), target, options, run.recipes)


@functools.cache
def _defaults():
    return read_declaration({"trt_engines_reconnect_timeout": 0})


class RealWorld(World):
    """It is also the device that `plug_in` shows to the product: whichever board is being asked."""

    boot = "boot-1"
    reset_reason = "SYS_RESET_N"

    def __init__(self, directory):
        self.directory = directory
        self.current = None
        self._serial = itertools.count()
        (directory / "models").mkdir()
        super().__init__()

    def new_log(self):
        return DiskLog(self.directory / f"checkout-{next(self._serial)}" / ".releases")

    def new_board(self, name, **hardware):
        return RealBoard(self, name, **hardware)

    def declaration(self, board, asked):
        options, pins = asked.options, Pins()
        for version in asked.models.values():
            path = self.directory / "models" / f"{version.content}.onnx"
            if not path.exists():
                path.write_text(version.content)
            pins.digests[str(path)] = hashlib.sha256(version.content.encode()).hexdigest()
        order = Order(
            Options(
                verify=False,
                retry=options.retry,
                force=options.force,
                health_command=["health"],
                health_timeout=1,
                restart_services=["app"],
                probation=asked.wish.probation,
                busy_command=["busy"],
                timing_cache=False,
            ),
            [model_of(name, version, board.precision) for name, version in asked.models.items()],
            list(asked.absent),
            partial=options.only is not None or not (asked.models or asked.absent),
            action=Action.STAGE
            if options.stage
            else Action.ACTIVATE
            if options.operation == "activate"
            else Action.BUILD,
        )
        return _defaults().replace(order=order, pins=pins, has_models=True, trt_engines_root=str(board.store.root))

    def keep_recipes(self, run):
        one_of_each = {board.precision: board for board in self.boards.values()}
        declarations = [self.declaration(board, run.asked(board.name)) for board in one_of_each.values()]
        run.log.recipes.keep(run.log.read(), declarations, self.boards)

    @property
    def version(self):
        return self.current.tensorrt

    def trtexec(self, argv):
        flags, board = dict(word.partition("=")[::2] for word in argv), self.current
        content = Path(flags["--onnx"]).read_text()
        board.builds += 1
        if board.cannot_build(content):
            return Completed(1, _UNSUPPORTED)
        Path(flags["--saveEngine"]).write_text(f"{content}#{board.tensorrt}#{board.builds}")
        return Completed(0, "&&&& PASSED")

    def _board_facts(self, packages, disk):
        unknown = (
            "compute_capability",
            "dla_cores",
            "l4t",
            "jetpack",
            "cuda",
            "gpu_mask",
            "power_mode",
            "clocks_locked",
        )
        known = {"module": self.current.module, "power_modes": [], "memory": {"total_mib": 8192}}
        return {**dict.fromkeys(unknown), **known, "is_jetson": False, "clocks_locked_at_boot": False}

    def _require_room(self, *_):
        if self.current.is_full:
            raise FleetError("The disk is full.", Cause.DISK_FULL)

    def _health(self, command, timeout):
        return Completed(1, "no frames") if self.current.application_fails() else Completed(0, "")

    def _unit(self, name):
        return systemd.Unit(crashes=next(self._serial) + 1 if self.current.application_flaps() else 0)

    def _control(self, verb, names, wait=True):
        if names:
            self.current.is_aged = False

    def _start(self, store, files):
        self.current.is_working = True

    def plug_in(self, patch):
        plug_in(self, patch)
        patch.setenv("EDGEFLEET_CACHE", str(self.directory / "cache"))
        patch.setattr(facts, "gather", self._board_facts)
        patch.setattr(preflight, "require_room", self._require_room)
        patch.setattr(preflight, "free_page_cache", lambda: None)
        patch.setattr(health, "run", self._health)
        patch.setattr(health, "find_program", lambda name: name)
        patch.setattr(systemd, "is_usable", lambda: True)
        patch.setattr(systemd, "unit", self._unit)
        patch.setattr(systemd, "control", self._control)
        patch.setattr(boot_unit, "arrange", lambda store, order, publishes: [])
        patch.setattr(sensors, "seconds_since_boot", self.time)
        patch.setattr(remote_store, "time", SimpleNamespace(time=self.time, monotonic=time.monotonic))
        patch.setattr(busy, "run", lambda command: Completed(0 if self.current.is_busy else 1, ""))
        patch.setattr(launch, "_start", self._start)
        patch.setattr(Store, "worker_runs", lambda store: self.current.is_working)
        patch.setattr(room, "RESERVE_BYTES", 1024)
        patch.setattr(os, "fsync", lambda descriptor: None)  # tests/chaos cuts the power


@contextlib.contextmanager
def real_world(kind=RealWorld):
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as directory, pytest.MonkeyPatch.context() as patch:
        world = kind(Path(directory))
        world.plug_in(patch)
        yield world
