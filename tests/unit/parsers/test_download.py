import base64
import hashlib
import random
from types import SimpleNamespace

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import download
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.web import Client

from tests.unit.parsers.server import serving

CONTENT = random.Random(0).randbytes(100_000)
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=slept.append))
    return slept


@pytest.fixture
def server(monkeypatch, pauses):
    monkeypatch.setenv("no_proxy", "*")
    with serving(CONTENT) as running:
        yield running


@pytest.fixture
def fetch(tmp_path):
    def run(url, digest=DIGEST, **headers):
        download.download(Client(headers), url, digest, tmp_path / "model")
        assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model", CONTENT)]

    return run


def sent(server, header):
    return [request[header] for request in server.requests]


@pytest.mark.parametrize(("ranges", "last"), [(True, "bytes=80000-"), (False, "bytes=30000-")])
def test_a_cut_transfer_goes_on(server, fetch, ranges, last):
    server.cuts, server.ranges = [50_000, 30_000], ranges
    fetch(server.url)
    assert sent(server, "Range") == [None, "bytes=50000-", last]


@pytest.mark.parametrize(
    ("left", "ranges"),
    [
        (CONTENT[:9], ["bytes=9-"]),
        (CONTENT, ["bytes=100000-"]),
        (b"other", ["bytes=5-", None]),
        (CONTENT + b"x", ["bytes=100001-", None]),
    ],
    ids=["start", "whole", "wrong", "too long"],
)
def test_what_an_earlier_run_left(server, fetch, tmp_path, left, ranges):
    (tmp_path / "model.part").write_bytes(left)
    fetch(server.url)
    assert sent(server, "Range") == ranges


def test_a_wrong_digest_leaves_nothing(server, fetch, tmp_path):
    with pytest.raises(FleetError, match=f"has sha256 {DIGEST}, not 0000"):
        fetch(server.url, "0" * 64)
    assert not list(tmp_path.iterdir())


def test_a_file_over_the_limit_leaves_nothing(server, tmp_path):
    with pytest.raises(FleetError, match="larger than"):
        download.download(Client(), server.url, DIGEST, tmp_path / "model", limit=1000)
    assert not list(tmp_path.iterdir())


def test_a_busy_server_is_asked_again(server, fetch):
    server.statuses = [503, 429]
    fetch(server.url)
    assert len(server.requests) == 3


def test_it_waits_as_long_as_the_server_asks(server, fetch, pauses):
    server.statuses, server.refusal_headers = [429], {"Retry-After": "90"}
    fetch(server.url)
    assert sum(pauses) == 90


def test_while_the_link_is_down_it_tells_what_has_arrived(server, tmp_path):
    server.statuses, lines = [503], []
    (tmp_path / "model.part").write_bytes(bytes(3_000_000))
    download.download(Client(), server.url, DIGEST, tmp_path / "model", tell=lines.append)
    assert lines[0].startswith("3 MB so far; trying again in")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_every_kind_of_redirect_is_followed_under_our_own_name(server, fetch, status):
    server.redirects, server.redirects_by = {"/latest": "/m.onnx"}, status
    fetch(f"http://{server.address}/latest")
    assert sent(server, "User-Agent") == ["edgefleet"] * 2


@pytest.mark.parametrize(("status", "minutes"), [(401, 0), (404, 0), (500, 5)])
def test_a_refusal_names_no_secret_and_only_one_that_may_pass_is_waited_out(server, fetch, pauses, status, minutes):
    server.statuses = [status] * 99
    with pytest.raises(FleetError, match=f"download {server.url}: HTTP status {status}") as raised:
        fetch(f"http://user:s3cret@{server.address}/m.onnx?sig=s3cret", Token="s3cret")
    assert "s3cret" not in str(raised.value)
    assert sum(pauses) // 60 == minutes


@pytest.mark.parametrize(("login", "meant"), [("user:p%40ss", b"user:p@ss"), (":token", b":token")])
def test_credentials_follow_a_redirect_within_the_server(server, fetch, login, meant):
    server.redirects["/latest"] = "/m.onnx"
    fetch(f"http://{login}@{server.address}/latest")
    assert sent(server, "Authorization") == ["Basic " + base64.b64encode(meant).decode()] * 2


def test_another_server_gets_the_range_but_no_credentials(server, fetch, tmp_path):
    (tmp_path / "model.part").write_bytes(CONTENT[:9])
    with serving(CONTENT) as other:
        server.redirects["/m.onnx"] = other.url
        fetch(f"http://user:pass@{server.address}/m.onnx", Token="t")
    assert sent(server, "Token") == ["t"]
    assert [sent(other, name) for name in ("Authorization", "Token", "Range")] == [[None], [None], ["bytes=9-"]]
