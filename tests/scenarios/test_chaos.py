"""A few histories over SSH, with real power cuts. The devices share the steps, and each has its own cuts."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.model import Model, Operator
from tests.site import STORE, tiny_model, wait_until
from tests.virtual_fleet import models

SEED, STEPS = 3, 3


def declare(site, operator):
    declared = []
    for name, version in operator.versions.items():
        if version:
            models.tiny(site.directory / f"{version}.onnx", seed=int(version[1:]))
            files = [{"src": f"{version}.onnx"}]  # so that a release tells its own versions
            declared.append(tiny_model(name, f"{version}.onnx", version=version, files=files))
            declared[-1]["publish"] = [f"/opt/app/{operator.paths[name]}"]
        else:
            declared.append({"name": name, "state": "absent"})
    site.declare(trt_engines_models=declared)


def live(site, host):
    paths = site.on(host, "find", f"{STORE}/current/", "-name", "*.onnx", "-printf", "%P\n", check=False).split()
    return dict(path.removesuffix(".onnx").split(".files/") for path in paths)


def digests(site, host, directory, pattern):
    lines = site.on(host, "find", directory, "-name", pattern, "-exec", "sha256sum", "{}", "+", check=False)
    return {line.split()[0] for line in lines.splitlines()}


def cut_power(site, host, delay, over):
    """That long after its job has begun."""
    started = len(site.fleet.calls(host, "systemd-run"))
    wait_until(lambda: over.is_set() or len(site.fleet.calls(host, "systemd-run")) > started)
    over.wait(delay)
    site.fleet.reset(host)


def test_histories_with_power_cuts_lose_nothing(make_site):
    site = make_site(**dict.fromkeys(("a", "b"), "orin-nano-jp6.2"))
    chance, hosts = random.Random(SEED), site.fleet.names
    operator, truth = Operator(chance), {host: Model() for host in hosts}
    site.declare(trt_engines_stop_services=["app"], rollout_waves=["100%"], trt_engines_max_resets=100)
    for host in hosts:
        site.add_application(host)

    def check(change):
        for host in hosts:
            wait_until(lambda host=host: site.application_runs(host))
            truth[host].surely(change)
            truth[host].require(now := live(site, host), settled=True)
            assert digests(site, host, "/opt/app", "p*") == digests(site, host, f"{STORE}/current/", "*.engine")
            assert all(site.loads(host, name) for name in now)

    def endure(playbook, *arguments):
        over = threading.Event()
        with ThreadPoolExecutor(len(hosts)) as pool:
            cuts = [pool.submit(cut_power, site, host, chance.uniform(0, 2.5), over) for host in hosts]
            try:
                site.run(playbook, *arguments)  # it rides the cuts out
            finally:
                over.set()
        for each in cuts:
            each.result()

    for step in range(STEPS):
        before = dict(operator.versions)
        (operator.declare if step == 0 else operator.change if step == STEPS - 1 else operator.edit)()
        declare(site, operator)
        endure("rebuild_engines")
        check(lambda world: world.rebuild(operator.versions))

    endure("rollback")
    undone = {name: was for name, was in before.items() if was != operator.versions[name]}
    check(lambda world: world.switch(undone, rejects=True))
    assert "0 changed" in site.run()
