"""How files reach a device, and when."""

import contextlib
import hashlib
import re
import time

import pytest

from tests.links import linked
from tests.site import STORE, pad_model, tiny_model, wait_until
from tests.unit.parsers.server import serving

SIZE = 12_000_000
# "sesame", as /etc/shadow holds it.
HASH = "$5$bench$5uizPh1mIjNg9X7H0pYXOtY05Cnqeu.0ZePnwTJiO4D"


def large_model(site):
    pad_model(site.directory / "tiny.onnx", site.directory / "large.onnx", SIZE)
    return tiny_model("large", "large.onnx", check=False)


def test_with_a_sudo_password_a_file_streams_at_its_own_size_and_shows_how_far_it_is(make_site):
    site = make_site(login="operator", orin="orin-nano-jp6.2")
    site.on("orin", "sed", "-i", "s/NOPASSWD: //", "/etc/sudoers")
    site.on("orin", "sed", "-i", "s/^auth required pam_permit/auth required pam_unix/", "/etc/pam.d/sudo")
    site.on("orin", "sed", "-i", f"s|^operator:\\*|operator:{HASH}|", "/etc/shadow")
    site.declare(trt_engines_models=[large_model(site)])
    assert "sudo needs a password" in site.run(ok=False)
    site.declare(ansible_become_password="sesame")

    with linked(site, "orin", rate=SIZE / 7) as link:
        output = site.run()

    assert site.loads("orin", "large")
    assert SIZE < link.sent < SIZE * 1.15
    assert re.search(r"sending \d+ of 12 MB, [\d.]+ MB/s, 0:\d\d left", output)
    assert site.on("orin", "find", f"{STORE}/private", "/run/edgefleet", "!", "-user", "root") == ""


@pytest.fixture
def three(make_site):
    site = make_site(**dict.fromkeys("abc", "orin-nano-jp6.2"))
    site.declare(trt_engines_models=[large_model(site)], rollout_canaries=["a"])
    with contextlib.ExitStack() as links:
        yield site, {host: links.enter_context(linked(site, host, rate=SIZE)) for host in "abc"}


def transfer(link):
    """When the file began to pass, and when it had passed. The first and last megabytes may be other calls'."""
    return link.times[2], link.times[-3]


def test_the_next_wave_receives_while_this_one_builds_but_not_before_the_canary_has_passed(three):
    site, links = three
    site.declare(rollout_waves=[1])
    site.fleet.fault("b", "slow-build=4")

    output = site.run("rebuild_engines", "--forks=1")  # a wave may be wider than the forks

    assert len(re.findall(r"included: \S+/waves.yml", output)) == 1  # Ansible can nest only so many includes
    assert min(transfer(links[host])[0] for host in "bc") > site.fleet.calls("a", "trtexec")[-1]["end"]
    assert transfer(links["c"])[0] < site.builds("b")[0]["end"] < site.builds("c")[0]["start"]
    assert links["c"].sent < SIZE * 1.15


def test_rollout_max_transfers_bounds_how_many_receive_at_once(three):
    site, links = three
    site.declare(rollout_waves=["100%"], rollout_max_transfers=1)

    site.run()

    first, second = sorted(transfer(links[host]) for host in "bc")
    assert first[1] < second[0]
    assert set(site.statuses().values()) == {"current"}


def test_the_next_wave_downloads_ahead_too_and_each_device_only_once(three):
    site, links = three
    site.use_own_cache()
    content = (site.directory / "large.onnx").read_bytes()
    site.fleet.fault("b", "slow-build=4")
    with serving(content) as server:
        model = tiny_model("large", None, check=False, url=server.url, sha256=hashlib.sha256(content).hexdigest())
        site.declare(trt_engines_models=[model], rollout_waves=[1], rollout_max_transfers=1)
        run = site.start()
        wait_until(lambda: len(server.requests) == 4)  # the controller's own, for its checks, and three devices'
        downloaded = time.time()
        site.finish(run)

    assert downloaded < site.builds("b")[0]["end"]
    assert (len(server.requests), site.built("c")) == (4, ["large"])
    assert all(link.sent < SIZE / 4 for link in links.values())


@pytest.mark.parametrize("pipelining", [True, False])
def test_a_download_under_the_bound_shows_how_far_it_is_and_a_file_is_sent_beside_it(make_site, pipelining):
    """Without pipelining the connection cannot stream, so that file goes in pieces."""
    site = make_site(login="operator", orin="orin-nano-jp6.2")
    site.use_own_cache()
    sent = large_model(site)
    content = (site.directory / "large.onnx").read_bytes()
    pad_model(site.directory / "tiny.onnx", site.directory / "large.onnx", SIZE + 1)
    with serving(content) as server:
        server.rates = [None, SIZE / 8]  # the controller's own comes first
        served = tiny_model("served", None, check=False, url=server.url, sha256=hashlib.sha256(content).hexdigest())
        site.declare(trt_engines_models=[served, sent], rollout_max_transfers=1, ansible_pipelining=pipelining)
        output = site.run()

    assert re.search(r"served \| downloading \d+ of 12 MB, [\d.]+ MB/s, 0:\d\d left", output)
    assert (len(server.requests), site.built("orin")) == (2, ["served", "large"])
    assert site.loads("orin", "large")
