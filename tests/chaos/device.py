"""The real requests, store and worker, in this process. TensorRT, dpkg, systemd and the application are played."""

import contextlib
import errno
import hashlib
import io
import sys
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import health, inspection, launch
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.requests import Requests
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.survey import answer_survey
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.trtexec import TrtexecBuilder
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import main as worker
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import reconcile, running, settling
from ansible_collections.edgefleet.jetson.plugins.module_utils._store import room
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import JobFiles
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.orders import last_receipt
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.dpkg import Package
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import is_locked
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed

from tests.chaos.disk import Disk
from tests.chaos.model import is_sick
from tests.in_process import Device, plug_in

_WORKER = b"the worker"
_TIMED = "[I] Latency: min = 1 ms, max = 1 ms, mean = 1 ms, median = 1 ms\n&&&& PASSED TensorRT.trtexec"


class Cut(BaseException):
    """The process is gone. What its `finally` blocks still do is undone by the image."""


def _site(frame):
    """Of a call, in the product's own words: `files.rename`."""
    while "module_utils" not in frame.f_code.co_filename or frame.f_code.co_name == "sync":
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}"


class Packages:
    """dpkg, whose changes last."""

    def __init__(self, device):
        self._device, self._old, self._new = device, None, None

    def require_prefetched(self, version):
        self._new = version

    def note_marks(self):
        self._old = self._device.version
        return []

    def _install(self, version):
        for each in ("0.0.0", version):
            self._device.tick("dpkg")
            self._device.version = each

    def apply(self, hold):
        self._install(self._new)

    def revert(self, held):
        self._install(self._old)

    def has_way_back(self):
        return True

    def finish(self):
        pass


class ChaosDevice(Device):
    def __init__(self, directory, monkeypatch, without=None):
        """`without` is a call to leave out, such as `fsync in files.rename`."""
        super().__init__(directory)
        self.disk, self.sites, self._without = Disk(directory), set(), without
        self.proven, self.serving, self.unit, self.builds_fail = set(), {}, None, False
        self.is_full, self._is_cut, self._booting = False, False, False
        self._mishap, self._countdown, self.writes = None, 0, 0
        self.on_build = lambda argv: self.builds_fail and "[E] Error[2]: Internal Error (Assertion x failed.)"
        plug_in(self, monkeypatch)
        self.disk.watch(monkeypatch, self.tick)
        packages = Packages(self)
        for owner, name, played in (
            (inspection, "installed_packages", lambda: {"libnvinfer-bin": Package(self.version, is_on_hold=True)}),
            (TrtexecBuilder, "require_working", lambda builder: None),
            *((each, "Upgrade", lambda *_: packages) for each in (reconcile, settling)),
            *((each, "settle", self._settle) for each in (running, worker)),
            (systemd, "is_usable", lambda: True),
            (systemd, "ordered_after", lambda names: set()),
            (systemd, "is_installed", lambda name, text: self.unit == text),
            (systemd, "install", lambda name, text: setattr(self, "unit", text)),
            (systemd, "is_running", lambda name: self.serving is not None),
            (systemd, "running_dependents", lambda names: set()),
            (systemd, "control", self._control),
            (health, "run", lambda *_, **__: Completed(int(self.serving is None or is_sick(self.serving)), "")),
            (room, "RESERVE_BYTES", 64),
            (launch, "_start", lambda store, files: None),
            (worker, "signal", SimpleNamespace(signal=lambda *_: None, SIGTERM=None)),
            (worker, "print", lambda *_, **__: None),
        ):
            monkeypatch.setattr(owner, name, played, raising=name != "print")

    def _is_left_out(self, call):
        self.sites.add(site := f"{call} in {_site(sys._getframe(2))}")
        return site == self._without

    def _settle(self, context):
        return [] if self._is_left_out("settle") else settling.settle(context)

    def _control(self, verb, names, wait=True):
        if names and not self._booting:
            self.tick("systemctl")
            if verb != "start" or self.serving is None:
                self.serving = None if verb == "stop" else self.live()

    def trtexec(self, argv):
        flags = dict(word.partition("=")[::2] for word in argv)
        if "--loadEngine" in flags:
            self.proven.add(Path(flags["--loadEngine"]).read_bytes())
            return Completed(0, _TIMED)
        done = super().trtexec(argv)
        if not done.status:
            with open(flags["--saveEngine"], "a") as engine:
                engine.write(f" for {self.version}")
        return done

    def expect(self, mishap, after_writes):
        self._mishap, self._countdown = mishap, after_writes

    def tick(self, call):
        """Between any two writes."""
        if self._is_cut:
            raise Cut
        self._countdown -= 1
        self.writes += 1
        if self._mishap and self._countdown < 0:
            mishap, self._mishap = self._mishap, None
            if mishap() is False:  # not now
                self._mishap = mishap
        if self.is_full and call in ("fsync", "mkdir"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return not (call == "fsync" and self._is_left_out(call))

    def cut(self, kept):
        self._is_cut, self._image = True, self.disk.image(kept)
        raise Cut

    def come_back(self):
        self._is_cut = False
        self.disk.restore(self._image)

    def is_between_requests(self):
        return self.store.worker_runs() and not is_locked(self.store.submit_lock)

    def run_worker(self, *arguments):
        with contextlib.suppress(SystemExit):
            worker.main([*arguments, str(self.store.root)])

    def start_up(self):
        self.boot, self.serving, self._booting = f"boot-{next(self._serial)}", None, True
        if self.unit:
            self.run_worker("boot")
        self._booting, self.serving = False, self.live()

    def look(self, job):
        return answer_survey(root=str(self.store.root), order=job.to_json(), read_only=False, drop_partial=True)

    def offer(self, job):
        """As a controller: send what the job needs, and ask for it. None while another runs."""
        if last := last_receipt(self.store):
            job = job.replace(number=last.number + 1, replaces=[last.name])
        files = {digest: self._contents[digest] for model in job.models for digest in model.files()}
        files[digest := hashlib.sha256(_WORKER).hexdigest()] = _WORKER
        sizes, lacking = {each: len(data) for each, data in files.items()}, {}
        for _ in range(len(files) + 2):  # a part that a reset has spoilt is dropped once it is whole
            body = io.BytesIO(b"".join(files[each][offset:] for each, offset in lacking.items()))
            lacking, number = Requests(self.store.open(), 1e9, body).receive(sizes, lacking, job.to_json(), digest)
            if not lacking:
                break
        return number

    def revoke(self):
        """As a controller that has rejected the release of the last order."""
        if last := last_receipt(self.store):
            Requests(self.store.open(), 1e9, io.BytesIO()).keep_log({}, [], last.name)

    def carry_out(self, job):
        """None if the worker ended without a result."""
        number = self.offer(job)
        assert number, "the job was not taken"
        self.run_worker("job", str(number))
        self.run_worker("stopped")  # as systemd does after it
        files = JobFiles(self.store, number)
        return files.result() if files.is_finished() else None
