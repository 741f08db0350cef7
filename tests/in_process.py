"""The worker in this process, on a store in a temporary directory, with a builder that costs nothing."""

import hashlib
import itertools
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import health, inspection, watcher
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.survey import answer_survey
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import detection, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders import supervise
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import (
    Action,
    Companion,
    Model,
    Options,
    Order,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import pinned
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import conditions
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.running import run_job
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import create_job
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import make_directory, write_file
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed


class Device:
    def __init__(self, directory):
        self.directory, self.store = directory, Store(directory / "store")
        self.version, self.boot, self.reset_reason = "10.3.0.30", "boot-1", "SYS_RESET_N"
        self.builds, self.on_build = [], lambda argv: None
        self._contents, self._serial = {}, itertools.count()

    def _digest(self, content):
        digest = hashlib.sha256(content.encode()).hexdigest()
        self._contents[digest] = content.encode()
        return digest

    def content(self, digest):
        return self._contents[digest]

    def _paths(self, names):
        return [str(self.directory / name) for name in names]

    def model(self, name, content, publish=(), label=None, files=(), **settings):
        """A companion is its name, its content, and then its published paths."""
        companions = [Companion(file, self._digest(text), self._paths(paths)) for file, text, *paths in files]
        built = Model(name, self._digest(content), BuildSettings(**settings))
        return built.replace(publish=self._paths(publish), label=label, companions=companions)

    def rollback(self, **to):
        """The order to go back to the release before the live one, or to these versions of some models."""
        live, *earlier = self.survey(self.job()).releases
        if not to:
            return self.going_back(earlier[0])
        kept = {(name, model.version): model for release in (*earlier, live) for name, model in release.models.items()}
        named = {name: kept[name, version] for name, version in to.items()}
        return self.going_back(Release({**live.models, **named}))

    def going_back(self, release, **options):
        return self.job(action="rollback", **options).replace(release=release, goes_back=True)

    def release(self, *models, kept=(), **options):
        """An order with a release. It brings `models`, and only names those in `kept`."""
        release = Release({model.name: pinned(model) for model in (*models, *kept)})
        return self.job(*models, **options).replace(release=release)

    def job(self, *models, action="build", absent=(), partial=False, **options):
        options, run = Options(**{"verify": False, **options}), f"{next(self._serial):06d}"
        return Order(options, list(models), list(absent), partial, Action(action), run=run)

    def submit(self, job):
        self.store.create()
        if not self.store.worker.exists():
            write_file(self.store.worker, [b"the worker"], 0o600)
        for digest in (digest for model in job.models for digest in model.files()):
            write_file(make_directory(self.store.files) / digest, [self._contents[digest]])
        return create_job(self.store, job)

    def work(self, job, files):
        run_job(Context(self.store, job, files), files)
        return files.result()

    def run(self, job):
        return self.work(job, self.submit(job))

    def survey(self, job):
        return answer_survey(root=str(self.store.root), order=job.to_json(), read_only=True)

    def live(self):
        """What each live engine was built from."""
        return {path.stem: path.read_text().partition("#")[0] for path in self.store.current.glob("*.engine")}

    def copy(self, name):
        path = self.directory / name
        return path.read_text().partition("#")[0] if path.exists() else None

    def trtexec(self, argv):
        flags = dict(word.partition("=")[::2] for word in argv)
        self.builds.append(Path(flags["--saveEngine"]).stem)
        log = self.on_build(argv)
        if not log:
            Path(flags["--saveEngine"]).write_text(f"{Path(flags['--onnx']).read_text()}#{next(self._serial)}")
        return Completed(1 if log else 0, log or "&&&& PASSED")


def plug_in(device, monkeypatch):
    """Let the product's code see this device in place of the machine."""
    monkeypatch.setattr(conditions, "GPU_LOCK", device.directory / "gpu.lock")
    monkeypatch.setattr(inspection, "installed_packages", dict)
    monkeypatch.setattr(
        inspection, "find_installation", lambda *_: Installation("trtexec", device.version, ["trtexec"])
    )
    monkeypatch.setattr(detection, "read_device_tree", lambda name: "")
    monkeypatch.setattr(systemd, "is_usable", lambda: False)
    monkeypatch.setattr(systemd, "running_dependents", lambda names: set())
    monkeypatch.setattr(systemd, "unit", lambda name: systemd.Unit(is_stopped=not systemd.is_running(name)))
    monkeypatch.setattr(systemd, "is_starting", lambda: False)
    monkeypatch.setattr(watcher, "start", lambda store, job: None)
    monkeypatch.setattr(health, "_SURVEY_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sensors, "boot_id", lambda: device.boot)
    monkeypatch.setattr(sensors, "reset_reason", lambda: device.reset_reason)
    monkeypatch.setattr(sensors, "temperatures", dict)
    monkeypatch.setattr(sensors, "memory", lambda: {"total_mib": 8192, "available_mib": 6000})
    monkeypatch.setattr(supervise.Supervisor, "run", lambda self, argv: device.trtexec(argv))
    monkeypatch.setattr("ansible_collections.edgefleet.jetson.plugins.module_utils._system.digests._TICK_SECONDS", 0)
