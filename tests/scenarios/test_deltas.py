"""What a new version costs on the wire, and a release whose address is gone."""

import hashlib
import re
import shutil

import onnx

from tests.links import linked
from tests.site import pad_model, tiny_model
from tests.unit.parsers.server import serving

SIZE, CHANGED = 30_000_000, 12_000_000


def retrain(path):
    """In place."""
    model = onnx.load(path)
    padding = model.graph.initializer[-1]
    padding.raw_data = padding.raw_data[:CHANGED][::-1] + padding.raw_data[CHANGED:]
    onnx.save(model, path)


def planned_bytes(site):
    return int(re.search(r"send \(1\): ([\d,]+) bytes to each", site.edgefleet("plan"))[1].replace(",", ""))


def test_a_new_version_costs_what_changed_as_planned_and_a_cut_costs_nothing_twice(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    site.use_own_cache()
    pad_model(site.directory / "tiny.onnx", large := site.directory / "large.onnx", SIZE)
    site.declare(trt_engines_models=[tiny_model("large", large.name, check=False)], trt_engines_reconnect_timeout=1)
    site.run()
    retrain(large)
    planned = planned_bytes(site)

    with linked(site, "orin") as link:
        link.cut_at = planned * 0.8
        site.run(ok=False)
        link.sent, link.cut_at = 0, float("inf")
        left = planned_bytes(site)
        link.sent = 0
        site.run()

    assert CHANGED < planned < CHANGED * 1.1
    assert left < planned * 0.6
    assert left < link.sent < left * 1.05
    assert site.built("orin") == ["large", "large"]
    assert site.loads("orin", "large")


def test_what_a_release_has_pinned_needs_no_address_again(make_site):
    site = make_site(old="orin-nano-jp6.2", new="orin-nano-jp6.2")
    site.use_own_cache()
    content = (site.directory / "tiny.onnx").read_bytes()
    pad_model(site.directory / "tiny.onnx", site.directory / "next.onnx", 100)
    with serving(content) as server:
        served = tiny_model(onnx=None, url=f"{server.url}?expires=1", sha256=hashlib.sha256(content).hexdigest())
        site.declare(trt_engines_models=[served])
        site.run("rebuild_engines", "-l", "old")
        first = site.live("old")
        server.statuses = [403] * 99

        assert "HTTP status 403" in site.run()  # the controller sends its own copy
        assert site.loads("new")

        site.declare(trt_engines_models=[tiny_model(onnx="next.onnx")])
        site.run()
        site.declare(trt_engines_models=[served])
        shutil.rmtree(site.environment["EDGEFLEET_CACHE"])
        asked = len(server.requests)
        site.run()
        site.edgefleet("audit")

    assert (site.live("old"), len(server.requests)) == (first, asked)
    assert site.built("old") == ["tiny", "tiny"]
