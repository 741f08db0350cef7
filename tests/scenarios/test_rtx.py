"""The real TensorRT-RTX, on this machine. No virtual fleet takes part."""

import subprocess
import sys

import pytest

from tests import tasks
from tests.site import CHECKOUT, XFEAT_SHAPES, Site
from tests.virtual_fleet import models

OLD = "1.6.1.120"


@pytest.fixture
def site(tmp_path):
    return Site.local(tmp_path)


def older_release():
    directory = CHECKOUT / ".cache" / f"tensorrt-rtx-{OLD}"
    if not (directory / "done").exists():
        command = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--upgrade",
            "--target",
            directory,
            f"tensorrt-rtx=={OLD}",
        ]
        subprocess.run(command, check=True)
        (directory / "done").touch()
    return directory


def test_a_real_upgrade_makes_the_engine_stale_and_rebuilds_it(site):
    real = CHECKOUT.parent / "shared" / "models" / "xfeat_dynamic.onnx"
    onnx, name = (real, "input") if real.exists() else (models.backbone(site.directory / "xfeat.onnx"), "image")
    model = {"name": "xfeat", "onnx": str(onnx), "precision": "fp16", "shapes": {name: XFEAT_SHAPES}}
    site.declare(trt_engines_models=[{**model, "compute_capabilities": [8.9]}], trt_engines_verify=False)
    engine, python = site.directory / "store" / "current" / "xfeat.engine", site.directory / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{older_release()}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    site.declare(trt_engines_rtx_python=str(python))

    site.run()
    assert (engine.read_bytes()[:4], list(engine.read_bytes()[24:28])) == (b"vtrt", [1, 6, 1, 120])

    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    assert f"TensorRT changed from {OLD} to 1.7" in site.run()
    assert list(engine.read_bytes()[24:26]) == [1, 7]
    facts = site.facts("localhost")["engines"]["xfeat"]
    assert (facts["verified"], facts["precision"]) == (False, "fp16")
    assert len(list((site.directory / "cache" / "fp16-3").glob("*.json"))) == 1
    assert "1 current; 0 changed" in site.run()
    assert site.listing("--list")["trt_rtx_1_7"]["hosts"] == ["localhost"]


def test_it_builds_the_int8_model_that_the_controller_makes(site):
    model = tasks.write_task(site.directory, outlier=2000)
    int8 = {"precision": "int8", "quantize": {"samples": "calibration.npz"}, "compute_capabilities": [8.9]}
    site.declare(trt_engines_models=[{**model, **int8}], trt_engines_verify=False)

    assert "1 of 4 layers stay in float (second)" in site.run()
    assert (site.directory / "store" / "current" / "task.engine").read_bytes()[:4] == b"vtrt"
    assert site.facts("localhost")["engines"]["task"]["float_layers"] == ["second"]


def test_with_no_gpu_nothing_goes_live_unless_the_operator_says_so(site):
    models.tiny(site.directory / "tiny.onnx", static=True)
    site.declare(trt_engines_models=[{"name": "tiny", "onnx": "tiny.onnx"}])
    site.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert "set trt_engines_verify: false" in site.run(ok=False)
    assert not (site.directory / "store").exists()


def test_a_host_that_is_no_jetson_and_has_no_models_is_left_alone(site):
    site.declare(jetson_power_mode="MAXN", jetson_power_lock_clocks=True, tensorrt_version="10.3")
    assert "1 host: 1 skipped; 0 changed" in site.run("provision")
    that = [
        "not ansible_facts.jetson.is_jetson",
        "ansible_facts.jetson.module is none",
        "ansible_facts.jetson.memory.total_mib > 0",
    ]
    site.play([{"edgefleet.jetson.jetson_facts": {}}, {"ansible.builtin.assert": {"that": that}}])


def test_a_run_that_matches_no_host_is_an_error(site):
    site.environment["ANSIBLE_INVENTORY"] = str(CHECKOUT / "inventory")
    assert "No host matched" in site.run(str(CHECKOUT / "rebuild_engines.yml"), "-l", "orin_fleet", ok=False)
