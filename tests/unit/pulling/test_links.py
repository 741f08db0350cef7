"""The agent over HTTP: a proxy, a link that drops, a server that is busy."""

import calendar
import time
from types import SimpleNamespace

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.pulling.agent import Agent
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import facts
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.enrolment import StoreAccess
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import download, s3
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.web import Client, WebError

from tests.fleet.pulling import EVERY
from tests.stores import nginx
from tests.unit.pulling.server import Handler, serving_store


@pytest.fixture
def server(world, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=lambda seconds: None))
    with serving_store(world.store) as server:
        world.access = StoreAccess(EVERY, server.url)
        world.enroll("r1")
        yield server


def is_due(world):
    return Agent(world.boards["r1"].store).is_due


def test_it_works_through_a_proxy(world, server):
    world.access = StoreAccess(EVERY, "http://127.0.0.1:1/", proxy=server.url)
    world.enroll("r1")
    world.release("a2")
    world.poll()
    assert world.run().statuses == {"r1": "current"}
    assert all(path.startswith("http://127.0.0.1:1/") for _, path, _ in server.requests)


@pytest.mark.parametrize(
    ("changed", "methods"),
    [
        (
            {"disk": {"free_mib": 1}, "temperatures": {"gpu": 61.5}, "memory": {"total_mib": 8192, "swap_mib": 1}},
            ["GET"],
        ),
        ({"l4t": "36.4.4"}, ["GET", "PUT"]),
    ],
    ids=["what always changes", "what decides something"],
)
def test_an_idle_poll_reports_only_news(world, server, changed, methods):
    world.poll()
    gather = facts.gather
    facts.gather = lambda *given: {**gather(*given), **changed}  # the world puts the real one back
    server.requests.clear()
    world.poll()
    assert [method for method, _, _ in server.requests] == methods


def test_a_link_that_drops_costs_no_byte_twice(world, server):
    server.cuts = True
    world.release("a234")
    world.poll()
    assert world.live() == ["a234"]
    assert [rest for _, path, rest in server.requests if "blobs" in path] == [None, "bytes=1-", "bytes=2-", "bytes=3-"]


@pytest.mark.parametrize("given", ["7200", "in two hours"])
def test_it_obeys_retry_after(world, server, given, monkeypatch):
    if given == "in two hours":
        monkeypatch.setattr(Handler, "date_time_string", lambda self: "Fri, 01 Jan 2027 10:00:00 GMT")
        given = "Fri, 01 Jan 2027 12:00:00 GMT"
    server.refusal = (429, {"Retry_After": given})
    world.poll()
    server.refusal = None
    world.hour += 1.9
    world.poll()
    assert (len(server.requests), is_due(world)) == (1, False)
    world.hour += 0.2
    world.poll()
    assert len(server.requests) > 1


def test_it_backs_off_while_the_store_fails_and_not_in_step_with_others(world, server):
    server.refusal, pauses = (503, {}), []
    for _ in range(7):
        world.poll()
        began = world.hour
        while not is_due(world):
            world.hour += 1 / 360
        pauses.append(round((world.hour - began) * 3600))
    assert pauses[:4] == sorted(pauses[:4])
    assert 4 * pauses[0] < pauses[3] <= max(pauses) <= 1810
    assert len(set(pauses[3:])) > 1


def test_a_certificate_is_checked_whatever_the_clock_says(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with nginx(tmp_path / "nginx", tmp_path) as port:
        authority = (tmp_path / "nginx/certificate.pem").read_text()
        for host, authorities, why in (("127.0.0.1", None, "self.signed"), ("localhost", authority, "mismatch")):
            client = Client(authorities=authorities, trusts_its_clock=False)
            with pytest.raises(WebError, match=why), client.request("GET", f"https://{host}:{port}/", {}):
                pass


def test_a_request_to_s3_is_signed_as_botocore_does():
    from botocore import auth, awsrequest, credentials

    url = "https://robots.s3.eu-central-1.amazonaws.com/my%20fleet/reports/r%252F1"
    request = awsrequest.AWSRequest("PUT", url, data=b"a report")
    auth.S3SigV4Auth(credentials.Credentials("KEY", "se/cret"), "s3", "eu-central-1").add_auth(request)
    now = calendar.timegm(time.strptime(request.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ"))
    ours = s3.signed_headers(
        "PUT", url, b"a report", access_key="KEY", secret_key="se/cret", region="eu-central-1", now=now
    )
    assert ours["Authorization"] == request.headers["Authorization"]
