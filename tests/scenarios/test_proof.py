"""No engine goes live unproven."""

import functools
import hashlib
import http.server
import json
import subprocess
import threading

import numpy

from tests.site import STORE, XFEAT_SHAPES, tiny_model
from tests.virtual_fleet import models


def test_every_real_model_builds_and_passes_its_check(make_site, shared_models):
    site = make_site(orin="orin-nano-jp6.2", xavier="xavier-nx-jp5.1", eleven="agx-orin-jp7.2.2", glue="orin-nx-jp6.2")
    xfeat = {"name": "xfeat", "onnx": "xfeat_dynamic.onnx", "precision": "fp16", "shapes": {"input": XFEAT_SHAPES}}
    points = {"kpts0": "1x64x2", "kpts1": "1x64x2", "desc0": "1x64x64", "desc1": "1x64x64"}
    site.declare(trt_engines_project_dir=str(shared_models), trt_engines_defaults={"check": True})
    site.declare(trt_engines_models=[xfeat])
    others = [
        {"name": "yunet", "onnx": "yunet_n_dynamic.onnx", "precision": "fp16", "shapes": {"input": "1x3x320x320"}},
        {"name": "pitch", "onnx": "basic_pitch_nmp.onnx", "shapes": {"serving_default_input_2:0": [1, 43844, 1]}},
        {"name": "external", "onnx": "ext_single/ext_weights.onnx", "shapes": {"input": "1x3"}},
        {
            "name": "qdq",
            "onnx": "qdq_relu.onnx",
            "precision": "int8",
            "shapes": {"input": "1x10"},
            "check": {"seed": 1},
        },
    ]
    site.declare("orin", trt_engines_models=[xfeat, *others])
    glue = {"name": "glue", "onnx": "lighterglue_L3.onnx", "shapes": points}
    site.declare("glue", trt_engines_models=[glue])

    site.run()

    assert site.statuses() == dict.fromkeys(site.fleet.names, "current")
    assert all(engine["check"]["relative_errors"] for engine in site.facts("orin")["engines"].values())
    for host in ("orin", "xavier", "eleven"):
        errors = site.facts(host)["engines"]["xfeat"]["check"]["relative_errors"]
        assert site.fleet.engine_stamp(host, f"{STORE}/current/xfeat.engine")["precision"] == "fp16"
        assert len(errors) == 3
        assert all(0 < error < 0.02 for error in errors.values())
    shapes = [word for call in site.fleet.calls("xavier", "trtexec") for word in call["argv"] if "--shapes" in word]
    assert sorted(shapes) == sorted(f"--shapes=input:{shape}" for shape in XFEAT_SHAPES.values())
    assert all(
        "10.4 and later" in why for why in site.facts("glue")["engines"]["glue"]["check"]["not_checked"].values()
    )
    assert site.facts("glue")["engines"]["glue"]["check"]["relative_errors"] == {}


def test_an_overflow_is_stopped_and_a_changed_check_tests_the_existing_engine(make_site):
    site = make_site(ten="orin-nano-jp6.2", eleven="agx-orin-jp7.2.2")
    models.overflowing(site.directory / "hot.onnx")
    numpy.savez(site.directory / "real.npz", x=numpy.linspace(0, 1, 24).reshape(3, 8))
    hot = {"name": "hot", "onnx": "hot.onnx", "precision": "fp16", "fallbacks": [{"precision": "fp32"}]}
    profiles = [{"x": "1x8"}, {"x": {"min": "2x8", "opt": "4x8", "max": "8x8"}}]
    site.declare(trt_engines_models=[hot, {"name": "tiny", "onnx": "tiny.onnx", "profiles": profiles}])
    site.run()
    for host in site.fleet.names:
        assert site.attempts(host, "hot") == ["check_failed", "built"]
        assert site.facts(host)["engines"]["hot"]["precision"] == "fp32"
    before = site.facts("ten")

    site.declare(trt_engines_overrides={"tiny": {"check": {"inputs": "real.npz"}}})
    site.declare("eleven", trt_engines_host_overrides={"tiny": {"check": {"max_latency_ms": 1e-6}}})
    output = site.run(ok=False)

    after = site.facts("ten")
    assert after["release"] == before["release"]
    assert after["engines"]["tiny"]["check"]["relative_errors"]["y"] < 1e-4
    assert {"--useProfile=1", "--shapes=x:3x8"} <= set(site.fleet.calls("ten", "trtexec")[-1]["argv"])
    assert "over check.max_latency_ms" in output
    assert site.loads("eleven")
    assert [site.built(host) for host in site.fleet.names] == [["hot", "hot", "tiny"]] * 2


def test_mistakes_and_refusals_change_no_device(make_site):
    site = make_site(nano="orin-nano-jp6.2", nx="orin-nx-jp6.2")
    site.declare(jetson_power_mode="MAXN_SUPER", trt_engines_models=[tiny_model(precison="fp16")])
    site.declare("nx", trt_engines_models=[tiny_model(onnx="gone.onnx"), tiny_model("e", onnx="e.engine")])
    before = {host: site.disk(host) for host in site.fleet.names}

    output = site.run(ok=False)
    assert "Did you mean precision? [nano]" in output
    assert "gone.onnx" in output
    assert "is a TensorRT engine" in output

    for host in site.fleet.names:
        site.declare(host, trt_engines_models=[tiny_model(precision="fp16", dla_core=0)])
    assert "orin-nano-8gb has no DLA cores" in site.run(ok=False)

    site.declare("nano", trt_engines_models=[tiny_model()], tensorrt_version="10.7")
    site.declare("nx", jetson_power_mode="15W", trt_engines_build_power_mode="MAXN_SUPER")
    output = site.run(ok=False)
    assert "TensorRT is 10.3.0.30, but tensorrt_version is 10.7" in output
    assert "would not fit the GPU of 15W" in output
    assert {host: site.disk(host) for host in site.fleet.names} == before


def test_a_model_from_a_server_a_command_prefix_and_the_timing_cache(make_site):
    site, asked = make_site(orin="orin-nx-jp6.2"), []
    site.use_own_cache()
    site.environment["ANSIBLE_LOCAL_TEMP"] = str(site.directory / "temp")
    grep = ["grep", "-rlE", "sesame-1234|abcdef123xyz|cm9ib3Q6c2VzYW1lLTEyMzQ"]
    in_clear = set()

    def search_the_controller():
        places = [site.directory / "temp", site.directory / "cache", site.inventory]
        in_clear.update(subprocess.run([*grep, *places], capture_output=True, text=True).stdout.split())

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.headers["Authorization"])
            search_the_controller()  # in the middle of the run, as a kill would leave it

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site.directory))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://robot:sesame-1234@127.0.0.1:{server.server_port}/tiny.onnx?signature=abcdef123xyz"
    sha256 = hashlib.sha256((site.directory / "tiny.onnx").read_bytes()).hexdigest()
    served = {"name": "served", "url": url, "sha256": sha256, "shapes": {"x": "1x8"}}
    models.tiny(site.directory / "other.onnx", seed=1)
    site.declare(trt_engines_models=[served, tiny_model("dla", "other.onnx", precision="fp16", dla_core=0)])
    site.declare(trt_engines_trtexec="env IN_CONTAINER=1 /usr/src/tensorrt/bin/trtexec")
    try:
        output = site.run("rebuild_engines", "-vvv")
        site.on("orin", "sh", "-c", f"for cache in {STORE}/private/timing/*; do echo junk > $cache; done")
        first = site.facts("orin")
        site.run("rebuild_engines", "-e", "trt_engines_force=true")
    finally:
        server.shutdown()

    assert asked == ["Basic cm9ib3Q6c2VzYW1lLTEyMzQ="] * 2  # once by the controller, once by the device
    assert not any(secret in output + json.dumps(first) for secret in ("sesame", "abcdef123xyz"))
    search_the_controller()
    assert in_clear == {str(site.inventory / "group_vars" / "all.yml")}
    assert site.on("orin", *grep, STORE, "/tmp", "/root", "/var/log", check=False) == ""
    assert first["tensorrt"]["version"] == "10.3.0"
    assert all("IN_CONTAINER" in call["environment"] for call in site.builds("orin"))
    assert [engine["timing_cache"] for engine in first["engines"].values()] == ["new", "used"]
    assert [engine["timing_cache"] for engine in site.facts("orin")["engines"].values()] == ["dropped", "used"]
