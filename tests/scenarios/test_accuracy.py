"""A score on the canary, INT8 from the controller, and `compare`."""

import json

import numpy as np
import yaml

from tests import networks, tasks
from tests.site import STORE, wait_until
from tests.virtual_fleet import models

LABELLED = {"samples": "labelled.npz"}


def in_int8(site, samples="calibration.npz", **more):
    model = tasks.write_task(site.directory, **more.pop("network", {}))
    return {**model, "precision": "int8", "quantize": {"samples": samples}, "check": LABELLED, **more}


def engine(site, host):
    return site.facts(host)["engines"]["task"]


def scoring_calls(site, host):
    return [call for call in site.fleet.calls(host, "trtexec") if any("samples-0" in word for word in call["argv"])]


def test_one_declaration_goes_live_in_int8_on_every_tensorrt_and_only_canaries_score_it(make_site):
    hosts = {"eight": "xavier-nx-jp5.1", "ten1": "orin-nano-jp6.2", "ten2": "orin-nano-jp6.2"}
    site = make_site(**hosts, eleven="agx-orin-jp7.2.2")
    site.declare(trt_engines_models=[in_int8(site, version="v1")], trt_engines_self_repair=True)

    assert "score (4): task: top1 1.000 on 100 samples" in site.edgefleet("validate")
    site.run()
    for host in site.fleet.names:
        check, is_canary = engine(site, host)["check"], host != "ten2"
        assert (check["score"], check["reference_score"], check["samples"], check["not_checked"]) == (1, 1, 100, {})
        assert check["scored_by"] == ("engine" if is_canary else "controller")
        assert len(scoring_calls(site, host)) == (7 if is_canary else 0)  # of 16 samples each
        assert not site.on(host, "find", STORE, "-size", f"{tasks.samples(100)['image'].nbytes}c")

    site.environment["EDGEFLEET_CACHE"] = str(site.directory / "another-cache")
    assert "4 current; 0 changed" in site.run()

    site.declare(trt_engines_models=[in_int8(site, version="v2", network={"swapped": 2})])
    told = "task: top1 0.800 on 100 samples (the version before 1.000)"
    assert told in site.edgefleet("plan", "-l", "ten1")
    assert told in site.run("rebuild_engines", "-l", "ten1")
    assert json.loads(site.edgefleet("log", "--json"))[0]["scores"] == [told]
    site.edgefleet("report")
    assert "before 1.000" in (site.directory / "report" / "index.html").read_text()

    site.on("ten2", "truncate", "--size=0", f"{STORE}/current/task.engine")
    made = engine(site, "ten2")["quantized_sha256"]
    site.fleet.reset("ten2")
    wait_until(lambda: site.built("ten2") == ["task", "task"])
    assert any(made[:8] in word for word in site.builds("ten2")[-1]["argv"])


def test_bad_int8_reaches_no_device_and_a_fallback_takes_its_place(make_site):
    site = make_site(orin="agx-orin-jp7.2.2")
    site.declare(trt_engines_models=[in_int8(site, "scaled.npz")])

    assert "The likely cause: image runs from 0 to 255" in site.edgefleet("validate", ok=False)
    assert "failed, check_failed (1)" in site.run(ok=False)
    assert not site.builds("orin")

    site.declare(trt_engines_models=[in_int8(site, "scaled.npz", fallbacks=[{"precision": "fp16"}])])
    assert "only a fallback can be built" in site.run()
    built = engine(site, "orin")
    assert (built["precision"], built["degraded"], built["check"]["score"]) == ("fp16", True, 1)
    assert len(site.builds("orin")) == 1


def test_a_model_that_came_quantized_is_recorded_as_not_checked_for_accuracy(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    models.quantized(site.directory / "task.onnx")
    site.declare(trt_engines_models=[{"name": "task", "onnx": "task.onnx", "precision": "int8"}])

    site.run()

    assert list(engine(site, "orin")["check"]["not_checked"]) == ["accuracy"]


def test_an_engine_that_passes_on_one_input_and_fails_on_the_samples_stops_at_its_canary(make_site):
    site = make_site(first="orin-nano-jp6.2", second="orin-nano-jp6.2")
    model, samples = tasks.write_task(site.directory, outlier=1000), tasks.samples(100)
    samples["image"][37, 0] = 100  # FP16 overflows on this one alone
    np.savez(site.directory / "labelled.npz", **samples)
    site.declare(trt_engines_models=[{**model, "precision": "fp16", "check": LABELLED}])

    output = site.run(ok=False)

    assert site.statuses() == {"first": "failed", "second": "held"}
    assert "The engine gives NaN for sample 37" in output


def test_detections_are_scored_by_the_engine_where_trtexec_exports_them(make_site):
    site = make_site(eight="xavier-nx-jp5.1", eleven="agx-orin-jp7.2.2")
    np.savez(site.directory / "frames.npz", image=np.random.default_rng(0).random((4, 3, 32, 32), "f"))
    check = {"samples": "frames.npz", "metric": "detections"}
    declared = [networks.write(site.directory, name, precision="fp32", check=check) for name in ("top", "nms")]
    site.declare(trt_engines_models=declared)

    output = site.run()

    engines = {(host, name): site.facts(host)["engines"][name] for host in site.fleet.names for name in ("top", "nms")}
    scores = {key: engine["check"].get("score") for key, engine in engines.items()}
    assert scores == {("eight", "top"): 1, ("eight", "nms"): None, ("eleven", "top"): 1, ("eleven", "nms"): 1}
    assert "nms: the engine was not scored" in output
    assert "4 samples are too few" in output


def test_compare_changes_nothing_that_is_live_and_its_lines_can_be_pasted(make_site):
    site = make_site(orin="orin-nx-jp6.2")
    site.add_application("orin")
    model = {**tasks.write_task(site.directory, batch=1), "check": LABELLED, "publish": ["/opt/task.engine"]}
    site.declare(trt_engines_models=[model], trt_engines_stop_services=["app"], trt_engines_probation=0)
    site.declare(rollout_busy_command="test -e /run/driving")
    site.run()
    before = (site.disk("orin"), site.facts("orin"), site.log(), site.on("orin", "cat", "/var/log/app-starts"))

    assert "needs -l" in site.edgefleet("compare", ok=False)
    assert "there is no option 'precison'" in site.edgefleet(
        "compare", "-l", "orin", "--variant", "precison=fp32", ok=False
    )
    site.on("orin", "touch", "/run/driving")
    assert "orin: busy" in site.edgefleet("compare", "-l", "orin", ok=False)
    site.on("orin", "rm", "/run/driving")
    assert "would be built" in site.edgefleet("compare", "-l", "orin", "--check")
    assert len(site.builds("orin")) == 1

    variants = ["--variant", "precision=fp16 optimization_level=5", "--variant", "precision=fp32 dla_core=0"]
    process = site.command("compare", "-l", "orin", "--json", *variants)
    output = site.finish(process)
    result = json.loads(output[output.index("{\n") :])

    comparison = result["hosts"]["orin"]["comparison"]
    *built, impossible = comparison["variants"]
    assert [each["name"] for each in built] == ["fp16", "int8", "dla", "precision=fp16 optimization_level=5"]
    assert all(each["score"] == 1 and each["latency_ms"] and each["size"] and each["energy_mj"] for each in built)
    assert "the DLA has no FP32" in impossible["failure"]
    assert any("These timings mean nothing" in line for line in result["summary"])
    assert (site.disk("orin"), site.facts("orin"), site.log(), site.on("orin", "cat", "/var/log/app-starts")) == before
    assert not site.on("orin", "find", "/var/lib", "-maxdepth", "2", "-name", "*compare*")

    best = min(built, key=lambda each: each["latency_ms"])
    start = result["summary"].index(f"    To build {best['name']}, give task these lines:")
    assert yaml.safe_load("\n".join(result["summary"][start + 1 :])) == best["changes"]
    site.declare(trt_engines_models=[{**model, **built[1]["changes"]}])
    site.run()
    assert engine(site, "orin")["precision"] == "int8"
