"""The kinds of model that people deploy, through the headline command."""

import json

import numpy
import pytest
import yaml

from tests import networks
from tests.site import STORE
from tests.unit.parsers.shared import SHARED, needs_shared, table


def runs(site, host):
    return [call["argv"] for call in site.fleet.calls(host, "trtexec") if "--loadEngine" in " ".join(call["argv"])]


def test_each_kind_goes_live_on_each_release(make_site):
    site = make_site(eight="xavier-nx-jp5.1", ten="orin-nx-jp6.2", sixteen="orin-nano-jp7.2", eleven="agx-orin-jp7.2.2")
    numpy.savez(site.directory / "frame.npz", image=numpy.random.default_rng(0).random((1, 3, 32, 32)))
    declared = [
        networks.write(site.directory, name) for name in ("top", "nms", "segments", "tokens", "resized", "large")
    ]
    declared.append(networks.write(site.directory, "lost_in_function", layer_precisions="auto"))
    declared.append(networks.write(site.directory, "plugin", check={"inputs": "frame.npz", "outputs": []}))
    site.declare(trt_engines_models=declared)
    site.declare("ten", trt_engines_host_overrides={"large": {"dla_core": 0, "memory_pools_mib": {"dla_sram": 1}}})

    output = site.run()

    for host in site.fleet.names:
        engines = site.facts(host)["engines"]
        unchecked = {name for name, engine in engines.items() if engine["check"]["not_checked"]}
        assert unchecked == ({"plugin", "nms"} if host in ("eight", "ten") else {"plugin"})
        assert {name for name, engine in engines.items() if not engine["check"]["relative_errors"]} == unchecked
        assert len(engines["lost_in_function"]["fp32_layers"]) == 2
        dumps = [argv for argv in runs(site, host) if "--dumpRawBindingsToFile" in argv and "large" in argv[1]]
        assert len(dumps) == (host != "eight")
    assert "output boxes was not checked: this trtexec exports no output whose shape depends on the data" in output
    assert any("dlaSRAM:1" in word for word in site.facts("ten")["engines"]["large"]["command"])
    assert site.facts("ten")["engines"]["large"]["dla"] == {"subgraphs": 1, "gpu_layers": 0}


def test_raw_outputs_of_8_6_bf16_patterns_and_an_engine_with_nothing_on_the_dla(make_site):
    site = make_site(eight="orin-nx-jp6.0", ten="orin-nano-jp6.2", idle="xavier-nx-jp5.1")
    site.declare("eight", trt_engines_models=[networks.write(site.directory, "large")])
    declared = [
        networks.write(site.directory, "bfloat", precision="bf16"),
        networks.write(site.directory, "masked", precision="bf16"),
        networks.write(site.directory, "sliced", layer_precisions={"head_*": "fp32"}),
    ]
    site.declare("ten", trt_engines_models=declared)
    site.declare("idle", trt_engines_models=[networks.write(site.directory, "lookup", dla_core=0)])

    site.run(ok=False)

    assert site.statuses() == {"eight": "current", "ten": "current", "idle": "failed"}
    assert ["--dumpRawBindingsToFile" in argv for argv in runs(site, "eight")] == [True]
    assert all(engine["check"]["relative_errors"] for engine in site.facts("ten")["engines"].values())
    assert "No layer runs on the DLA" in site.facts("idle")["failure"]["message"]


def test_lost_scores_are_stopped_with_no_check_declared(make_site):
    site = make_site(unset="orin-nano-jp6.2", off="orin-nx-jp6.2")
    site.declare(trt_engines_models=[networks.write(site.directory, "scores_lost", check=None)])
    site.declare("off", trt_engines_host_overrides={"scores_lost": {"check": False}})

    site.run(ok=False)

    assert site.statuses() == {"unset": "failed", "off": "current"}
    failure = site.facts("unset")["failure"]
    assert failure["cause"] == "check_failed"
    assert "output y is wrong in 384 values, all in [0, 4:10, :]" in failure["message"]
    assert "overflow FP16 on the check's inputs: square, ratio. Set layer_precisions: auto" in failure["message"]
    assert site.on("unset", "ls", f"{STORE}/current/", check=False) == ""


def test_an_unknown_operator_and_no_room_for_the_outputs_are_told(make_site):
    site = make_site(lacking="orin-nano-jp6.2", full="orin-nano-jp6.2")
    site.declare("lacking", trt_engines_models=[networks.write(site.directory, "unknown", check=None)])
    site.declare("full", trt_engines_models=[networks.write(site.directory, "large")])
    site.declare(rollout_max_failures=2)
    site.fleet.fault("full", "disk-full=77")  # room for the reference and the build, but not for the outputs too

    site.run(ok=False)

    lacking, full = (site.facts(host)["failure"] for host in ("lacking", "full"))
    assert (lacking["cause"], full["cause"]) == ("unsupported_op", "disk_full")
    assert "Frobnicate" in lacking["message"]
    assert "The build, with its check," in full["message"]
    assert not site.builds("full")


def holds(right, site, host, output):
    kind, _, words = right.partition(":")
    facts = site.inventory / ".build_facts" / f"{host}.json"
    found = json.loads(facts.read_text()) if facts.exists() else {}
    if kind == "refused":
        told = "\n".join(line for line in output.splitlines() if line.rstrip().endswith(f"[{host}]"))
        return not site.builds(host) and all(word in told for word in words.split("&"))
    return found.get("status") == "current" if kind == "live" else (found.get("failure") or {}).get("cause") == words


@needs_shared
@pytest.mark.parametrize("cases", ["cases/models", "cases/open/models"])
def test_the_reported_cases(make_site, cases):
    rows, folder = {f"case{n}": row for n, row in enumerate(table(f"{cases}/index.tsv"))}, SHARED / cases
    site = make_site(**{host: row["profile"] for host, row in rows.items()})
    site.declare(trt_engines_project_dir=str(folder))
    for host, row in rows.items():
        site.declare(host, **yaml.safe_load((folder / f"{row['case']}.yml").read_text()))
    # A mistake in a declaration stops the run for all, so those hosts are left out of the next.
    left = list(rows)
    while left:
        output = site.start("rebuild_engines", "-l", ",".join(left)).communicate()[0]
        right = [host for host in left if any(holds(one, site, host, output) for one in rows[host]["right"].split("|"))]
        assert right, ([rows[host] for host in left], output)
        left = [host for host in left if host not in right]
