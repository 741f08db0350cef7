"""The worker in this process, on a store in a temporary directory, with a builder that costs nothing."""

import hashlib
import itertools
from pathlib import Path

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import inspection
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.survey import answer_survey
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import identity, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders import supervise
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.job import Job, JobAction, Model, Options
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.survey import Installation
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import create_job
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import make_directory, write_file
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed
from ansible_collections.edgefleet.jetson.plugins.module_utils._worker.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._worker.running import run_job


class Device:
    def __init__(self, directory):
        self.directory, self.store = directory, Store(directory / "store")
        self.version, self.boot, self.reset_reason = "10.3.0.30", "boot-1", "SYS_RESET_N"
        self.builds, self.on_build = [], lambda argv: None
        self._contents, self._serial = {}, itertools.count()

    def model(self, name, content, publish=(), **settings):
        digest = hashlib.sha256(content.encode()).hexdigest()
        self._contents[digest] = content.encode()
        return Model(name, digest, BuildSettings(**settings), publish=[str(self.directory / path) for path in publish])

    def job(self, *models, action="build", absent=(), partial=False, **options):
        return Job(Options(**{"verify": False, **options}), list(models), list(absent), partial, JobAction(action))

    def submit(self, job):
        self.store.create()
        if not self.store.worker.exists():
            write_file(self.store.worker, [b"the worker"], 0o600)
        for model in job.models:
            write_file(make_directory(self.store.files) / model.onnx, [self._contents[model.onnx]])
        return create_job(self.store, job)

    def work(self, job, files):
        run_job(Context(self.store, job, files), files)
        return files.result()

    def run(self, job):
        return self.work(job, self.submit(job))

    def survey(self, job):
        return answer_survey(root=str(self.store.root), job=job.to_json(), read_only=True)

    def live(self):
        """What each live engine was built from."""
        return {path.stem: path.read_text().partition("#")[0] for path in self.store.current.glob("*.engine")}

    def trtexec(self, argv):
        flags = dict(word.partition("=")[::2] for word in argv)
        self.builds.append(Path(flags["--saveEngine"]).stem)
        log = self.on_build(argv)
        if not log:
            Path(flags["--saveEngine"]).write_text(f"{Path(flags['--onnx']).read_text()}#{next(self._serial)}")
        return Completed(1 if log else 0, log or "&&&& PASSED")


@pytest.fixture
def device(tmp_path, monkeypatch):
    device = Device(make_directory(tmp_path / "disk"))
    monkeypatch.setattr(inspection, "installed_packages", dict)
    monkeypatch.setattr(
        inspection, "find_installation", lambda *_: Installation("trtexec", device.version, ["trtexec"])
    )
    monkeypatch.setattr(identity, "read_device_tree", lambda name: "")
    monkeypatch.setattr(systemd, "is_usable", lambda: False)
    monkeypatch.setattr(sensors, "boot_id", lambda: device.boot)
    monkeypatch.setattr(sensors, "reset_reason", lambda: device.reset_reason)
    monkeypatch.setattr(sensors, "temperatures", dict)
    monkeypatch.setattr(sensors, "memory", lambda: {"total_mib": 8192, "available_mib": 6000})
    monkeypatch.setattr(supervise.Supervisor, "run", lambda self, argv: device.trtexec(argv))
    monkeypatch.setattr("ansible_collections.edgefleet.jetson.plugins.module_utils._system.digests._TICK_SECONDS", 0)
    return device
