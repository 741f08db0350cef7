"""A download's credentials stay on a device no longer than its job."""

import contextlib

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import packaging
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.maintenance import MaintenanceRequests
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.survey import answer_survey
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import PackageSource
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import JobFiles
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.apt import Apt

from tests.unit.parsers.server import serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("ftp_proxy", "http://robot:s3cret-proxy@127.0.0.1")
    with serving(b"a1") as running:
        yield running


@pytest.fixture
def model(device, server):
    url = f"http://robot:s3cret-password@{server.address}/m.onnx?token=s3cret-token"
    return device.model("a", "a1").replace(url=url, url_headers={"X-Key": "s3cret-header"})


def files_with_secrets(device):
    return [path.name for path in device.store.root.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.parametrize(("statuses", "cause"), [([], None), ([404], "download")])
def test_they_go_when_the_job_ends(device, controller, server, model, statuses, cause):
    server.statuses = list(statuses)
    job = controller.send(device.release(model))
    assert files_with_secrets(device) == ["request.json"]
    failure = controller.work(job).failure
    assert (failure and failure.cause, server.requests[0]["X-Key"]) == (cause, "s3cret-header")
    assert files_with_secrets(device) == []


def test_they_go_when_another_job_takes_its_place(device, controller, model, monkeypatch):
    controller.send(device.release(model))
    monkeypatch.delenv("ftp_proxy")
    controller.send(controller.next(device.release(device.model("a", "a2"))))
    assert files_with_secrets(device) == []


def test_they_go_when_an_interrupted_job_is_revoked(device, controller, model):
    controller.send(device.release(model))
    controller.revoke()
    assert files_with_secrets(device) == []


def test_they_go_from_a_request_that_is_damaged(device, controller, model):
    request = JobFiles(device.store, controller.send(device.release(model))).request
    request.write_text(request.read_text()[:-2])
    controller.run(device.release(device.model("a", "a2")))
    assert files_with_secrets(device) == []


def test_they_go_from_every_part_of_an_order(device, controller, model):
    source = PackageSource(url=model.url, apt=f"deb {model.url} stable main")
    assert controller.run(device.release(device.model("a", "a2")).replace(publishing=[model], source=source)).built
    assert files_with_secrets(device) == []


def test_a_survey_takes_them_from_a_job_that_an_earlier_release_has_ended(device, controller, model):
    files = JobFiles(device.store, controller.send(device.release(model)))
    request = files.request.read_text()
    controller.work(files.number)
    files.request.write_text(request)
    for read_only, left in ((True, ["request.json"]), (False, [])):
        answer_survey(root=str(device.store.root), order=device.job().to_json(), read_only=read_only)
        assert files_with_secrets(device) == left


def test_a_job_is_resumed_with_the_newest_ones(device, controller, server, model):
    job = controller.send(device.release(model))
    assert controller.send(device.release(model.replace(url_headers={"X-Key": "renewed"}))) == job
    assert (controller.work(job).failure, server.requests[0]["X-Key"]) == (None, "renewed")


@pytest.mark.parametrize("offers", [{}, {"10.3.0.30-1": {}}])
def test_the_password_of_an_apt_source_goes_once_apt_has_been_asked(device, monkeypatch, offers):
    seen = []
    monkeypatch.setattr(packaging, "installed_packages", dict)
    monkeypatch.setattr(Apt, "update", lambda tool: seen.extend(files_with_secrets(device)))
    monkeypatch.setattr(Apt, "offers", lambda tool, name: offers)
    source = {"apt": "deb https://robot:s3cret@apt.example/ stable main"}
    with contextlib.nullcontext() if offers else pytest.raises(FleetError):
        MaintenanceRequests(device.store, 0).choose_tensorrt("10.3", source=source, lock_timeout=0)
    assert (len(seen), files_with_secrets(device)) == (1, [])
