import base64
import json
import re
import shutil
import subprocess
import zlib

import pytest

from tests.site import STORE
from tests.virtual_fleet import ENGINE_MARKER, models


def test_each_device_built_its_own_engines_once(site):
    for host in site.fleet.names:
        assert site.fleet.engine_stamp(host, f"{STORE}/current/backbone.engine")["device"] == host
        assert site.facts(host)["engines"]["backbone"]["sha256"] == site.live(host, "backbone")
        assert site.built(host) == ["backbone", "tiny", "external"]


def test_the_inventory_shows_the_facts_and_groups(site):
    listing = site.listing("--list")
    facts = site.listing("--host", "nano")["trt_build_facts"]
    assert {"module": "orin-nano-8gb", "jetpack": "6.2", "power_mode": "MAXN_SUPER"}.items() <= facts["device"].items()
    assert (facts["device"]["clocks_locked"], facts["engines"]["backbone"]["verified"]) == (True, True)
    assert listing["trt_10_3"]["hosts"] == ["nano", "nx"]
    assert listing["jetson_orin_nano_8gb"]["hosts"] == ["nano"]
    assert listing["trt_current"]["hosts"] == ["nano", "nx", "xavier"]


def test_nothing_to_do_is_one_call_for_each_host_and_renames_cause_no_rebuild(site):
    shutil.copy(site.directory / "tiny.onnx", site.directory / "renamed.onnx")
    overrides = json.dumps({"trt_engines_overrides": {"tiny": {"onnx": "renamed.onnx", "shapes": {"x": [1, 8]}}}})
    wire = site.tap()
    assert "3 current; 0 changed" in site.run("rebuild_engines", "-l", "orin_fleet", "-e", overrides)
    assert len(list(wire.glob("*.sent"))) == 3


def test_a_change_rebuilds_exactly_the_engines_concerned_and_no_engine_travels(site):
    models.tiny(site.directory / "other.onnx", seed=1)
    (site.directory / "retrained").mkdir()
    models.tiny(site.directory / "retrained" / "external.onnx", seed=1, external_data=True)
    assert (site.directory / "retrained/external.onnx").read_bytes() == (site.directory / "external.onnx").read_bytes()
    changes = {"tiny": {"onnx": "other.onnx"}, "external": {"onnx": "retrained/external.onnx"}}
    site.declare("nano", trt_engines_overrides=changes)
    site.declare("xavier", trt_engines_overrides={"tiny": {"shapes": {"x": "2x8"}}})
    site.fleet.install_tensorrt("nx", "10.7")
    before = {host: site.disk(host) for host in site.fleet.names}

    plan = site.run("rebuild_engines", "--check", "--diff")
    assert {host: site.disk(host) for host in site.fleet.names} == before
    assert "Plan for 3 hosts: 3 stale" in plan
    for line in (
        "nano: tiny: the ONNX changed",
        "nano: external: the ONNX's external data changed",
        "xavier: tiny: shapes changed",
        "nx: backbone: TensorRT changed from 10.3.0.30 to 10.7.0.23",
    ):
        assert line in plan

    wire = site.tap()
    site.run()
    assert {host: site.built(host)[3:] for host in site.fleet.names} == {
        "nano": ["tiny", "external"],
        "nx": ["backbone", "tiny", "external"],
        "xavier": ["tiny"],
    }
    engine = subprocess.check_output(site.fleet.command("nx", ["cat", f"{STORE}/current/backbone.engine"]))
    encoded = [base64.b64encode(ENGINE_MARKER[skip:])[:-4] for skip in range(3)]
    assert ENGINE_MARKER in engine
    assert any(form in base64.b64encode(engine) for form in encoded)
    traffic = [path.read_bytes() for path in (*wire.glob("*.sent"), *wire.glob("*.received"))]
    assert any((site.directory / "other.onnx").read_bytes() in session for session in traffic)
    packed = [found for session in traffic for found in re.findall(rb"\beJ[A-Za-z0-9+/]+=*(?=\r?\n)", session)]
    traffic += [zlib.decompress(base64.b64decode(line)) for line in packed]  # the requests and their answers
    assert any(b'"engines"' in session for session in traffic[-len(packed) :])
    assert not any(form in session for session in traffic for form in (ENGINE_MARKER, *encoded))


def test_a_template_from_a_device_reaches_the_inventory_as_text(site):
    site.on("nx", "sed", "-i", "--follow-symlinks", "s/NAME=MAXN_SUPER/NAME={{7*7}}/", "/etc/nvpmodel.conf")
    site.on(
        "nx", "sed", "-i", 's/"power_mode": "MAXN_SUPER"/"power_mode": "{{ 7*7 }}"/g', f"{STORE}/current/manifest.json"
    )
    site.run("audit", "-l", "nx", ok=False)
    message = "{{ trt_build_facts.device.power_mode }} and {{ trt_build_facts.engines.tiny.power_mode }}"
    assert "{{7*7}} and {{ 7*7 }}" in site.play([{"ansible.builtin.debug": {"msg": message}}], "-l", "nx")


def test_jetpack_5_ran_on_python_3_8(site):
    if not site.on("xavier", "python3", "-V").startswith("Python 3.8"):
        pytest.skip("this machine has no Python 3.8")
    assert site.facts("xavier")["status"] == "current"
