"""A run plans once, and carries out that plan on the hosts that it names."""

import json
import os
import shutil
import signal

import yaml

from tests.site import tiny_model, wait_until
from tests.virtual_fleet import models


def after_each_turn(site, *tasks):
    (site.directory / "after.yml").write_text(yaml.safe_dump(list(tasks)))
    site.declare(rollout_after_tasks="after.yml")


def test_a_model_that_changes_or_goes_after_the_canary_goes_no_further(make_site):
    site = make_site(canary="orin-nano-jp6.2", changed="orin-nano-jp6.2", removed="orin-nano-jp6.2")
    models.tiny(site.directory / "other.onnx", seed=1)
    for host in site.fleet.names:
        shutil.copy(site.directory / "tiny.onnx", site.directory / f"{host}.onnx")
    site.declare(trt_engines_models=[tiny_model(onnx="{{ inventory_hostname }}.onnx")])
    change = {"cmd": "cp other.onnx changed.onnx; rm removed.onnx", "chdir": str(site.directory)}
    on_the_controller = {"ansible_python_interpreter": "{{ ansible_playbook_python }}"}
    after_each_turn(site, {"ansible.builtin.shell": change, "delegate_to": "localhost", "vars": on_the_controller})

    output = site.run(ok=False)

    assert site.statuses() == {"canary": "current", "changed": "held", "removed": "held"}
    assert "changed.onnx has changed since this run made its plan. Run again. [changed]" in output
    assert "removed.onnx was removed since this run made its plan. Run again. [removed]" in output
    assert "No device was changed" not in output
    assert [site.built(host) for host in site.fleet.names] == [["tiny"], [], []]


def test_a_turn_reads_no_variable_and_plans_again_only_for_a_device_that_changed(make_site):
    site = make_site(canary="orin-nano-jp6.2", moved="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()], jetson_power_mode="25W", rollout_before_tasks="before.yml")
    before = [
        {"ansible.builtin.set_fact": {"trt_engines_models": [tiny_model("unplanned")]}},
        {"ansible.builtin.command": "/usr/sbin/nvpmodel -m 0", "when": "inventory_hostname == 'moved'"},
    ]
    (site.directory / "before.yml").write_text(yaml.safe_dump(before))

    output = site.run()

    assert [line[:7] for line in output.splitlines() if "the power mode is 15W, not 25W" in line] == ["[moved]"]
    assert [site.built(host) for host in site.fleet.names] == [["tiny"], ["tiny"]]
    assert site.facts("moved")["device"]["power_mode"] == "25W"
    assert not [line for line in (output + site.run()).splitlines() if line.startswith("PLAY") and "canar" in line]


def test_a_misspelt_variable_of_any_host_stops_the_run(make_site):
    site = make_site(first="orin-nano-jp6.2", second="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()])
    site.declare("second", jetson_power_mod="15W")

    assert "Did you mean jetson_power_mode? [second]" in site.run(ok=False)
    assert not site.builds("first")


def test_two_sites_keep_their_own_facts_and_a_name_is_no_pattern(make_site):
    site = make_site(one="orin-nano-jp6.2", two="orin-nano-jp6.2", three="orin-nano-jp6.2")
    reach = site.listing("--list")["_meta"]["hostvars"]
    sites = {"north": {"one": reach["one"]}, "south": {"orin:a": reach["two"], "!b, c": reach["three"]}}
    for name, hosts in sites.items():
        directory = site.directory / name
        directory.mkdir()
        hosts = {
            host: {key: each for key, each in found.items() if key.startswith("ansible_")}
            for host, found in hosts.items()
        }
        (directory / "hosts.yml").write_text(yaml.safe_dump({"all": {"hosts": hosts}}))
        shutil.copy(site.inventory / "zz-build_facts.yml", directory)
    arguments = ["-i", "north", "-i", "south", "-e", json.dumps({"trt_engines_models": [tiny_model()]})]
    site.fleet.fault("two", "build-fails")

    assert "failed, builder_error (1): orin:a" in site.run("rebuild_engines", *arguments, ok=False)
    site.fleet.fault("two", "none")
    assert "3 current" in site.run("rebuild_engines", *arguments)

    kept = {name: sorted(path.stem for path in (site.directory / name / ".build_facts").iterdir()) for name in sites}
    assert kept == {"north": ["one"], "south": ["%21b%2C%20c", "orin%3Aa"]}
    assert all(site.loads(host) for host in site.fleet.names)


def test_async_works_or_says_what_to_do_instead(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    working = {
        "jetson_facts": {},
        "jetson_base": {},
        "jetson_clocks": {},
        "nvpmodel": {"mode": "15W"},
        "tensorrt_packages": {"version": "10.3"},
        "tensorrt_info": {"version": "10.3"},
        "trt_engine_info": {},
    }
    refused = {
        "tensorrt_info": ({"version": "11"}, "but tensorrt_version is 11"),
        "nvpmodel": ({"mode": "7W", "allow_reboot": True}, "does not outlive a reboot"),
        "trt_engines": ({}, "wait: false"),
    }
    background = {"async": 120, "poll": 1, "register": "done"}
    tasks = []
    for module, arguments in working.items():
        tasks.append({f"edgefleet.jetson.{module}": arguments, **background})
        tasks.append({"ansible.builtin.assert": {"that": "done is finished and done.ansible_job_id is string"}})
    for module, (arguments, told) in refused.items():
        tasks.append({f"edgefleet.jetson.{module}": arguments, **background, "ignore_errors": True})
        tasks.append({"ansible.builtin.assert": {"that": f"done is failed and '{told}' in done.msg"}})

    site.play(tasks)

    assert "15W" in site.on("orin", "nvpmodel", "-q")


def test_the_users_tasks_after_a_turn_are_owed_until_they_have_run(make_site):
    site = make_site(canary="orin-nano-jp6.2", second="orin-nano-jp6.2")
    site.declare(trt_engines_models=[tiny_model()], rollout_before_tasks="before.yml", trt_engines_reconnect_timeout=1)
    stall = {"ansible.builtin.command": "sleep 300"}
    before = [{**stall, "when": "stall == 'before'"}, {"ansible.builtin.ping": {}}]
    (site.directory / "before.yml").write_text(yaml.safe_dump(before))
    after_each_turn(site, {**stall, "when": "stall == 'after'"}, {"ansible.builtin.shell": "echo >> /opt/undrained"})

    def stalling(when):
        run = site.start("rebuild_engines", "-e", f"stall={when}")
        wait_until(lambda: site.on("canary", "pgrep", "-fx", "sleep 300", check=False))
        return run

    run = stalling("before")
    site.fleet.off("canary")
    assert "failed, unfinished (1): canary" in site.finish(run, ok=False)
    assert site.statuses() == {"canary": "failed", "second": "held"}

    site.fleet.on("canary")
    run = stalling("after")
    os.killpg(run.pid, signal.SIGINT)
    run.communicate()
    assert site.loads("canary") and site.facts("canary")["status"] == "stale"
    assert "rollout_after_tasks have not finished" in site.run("audit", "-l", "canary", ok=False)

    assert "1 current" in site.run("rebuild_engines", "-l", "canary", "-e", "stall=never")
    assert (site.on("canary", "grep", "-c", "", "/opt/undrained"), site.built("canary")) == ("1", ["tiny"])
