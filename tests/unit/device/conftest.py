import hashlib
import io

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import launch
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.requests import Requests
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import JobFiles
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.orders import last_receipt
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import make_directory

from tests.in_process import Device, plug_in

WORKER = b"the worker"


@pytest.fixture
def device(tmp_path, monkeypatch):
    device = Device(make_directory(tmp_path / "disk"))
    plug_in(device, monkeypatch)
    return device


class Controller:
    """Speaks to a device by its requests. A job that is taken starts only with `work`."""

    def __init__(self, device):
        self._device = device

    def ask(self, body=b""):
        return Requests(self._device.store.open(), 1e9, io.BytesIO(body))

    def next(self, order):
        """The order, as the successor of the last one."""
        last = last_receipt(self._device.store)
        return order.replace(number=last.number + 1, replaces=[last.name]) if last else order.replace(number=1)

    def send(self, order, log=None):
        """Returns the job's number. A model that has an address is left to the device."""
        worker = hashlib.sha256(WORKER).hexdigest()
        files = {model.onnx: self._device.content(model.onnx) for model in order.models if not model.url}
        files[worker] = WORKER
        sizes = {digest: len(content) for digest, content in files.items()}
        lacking, job = self.ask().receive(sizes, {}, order.to_json(), worker, log)
        if lacking:
            body = b"".join(files[digest] for digest in lacking)
            _, job = self.ask(body).receive(sizes, lacking, order.to_json(), worker, log)
        return job

    def work(self, job):
        files = JobFiles(self._device.store, job)
        return self._device.work(files.read().job, files)

    def run(self, order):
        return self.work(self.send(self.next(order)))

    def revoke(self):
        self.ask().keep_log({}, [], last_receipt(self._device.store).name)


@pytest.fixture
def controller(device, monkeypatch):
    monkeypatch.setattr(launch, "_start", lambda store, files: None)
    return Controller(device)


class Application:
    """The one service of a device. It loads the live engines when it starts."""

    def __init__(self, device):
        self._device = device
        self.runs, self.calls = device.live(), []

    def control(self, verb, names, wait=True):
        if not names:
            return
        self.calls.append(verb)
        if verb == "stop":
            self.runs = None
        elif verb == "restart" or self.runs is None:
            self.runs = self._device.live()


@pytest.fixture
def application(device, monkeypatch):
    application = Application(device)
    monkeypatch.setattr(systemd, "is_running", lambda name: application.runs is not None)
    monkeypatch.setattr(systemd, "control", application.control)
    monkeypatch.setattr(systemd, "ordered_after", lambda names: set())
    return application
