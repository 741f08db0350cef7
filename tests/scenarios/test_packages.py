"""TensorRT by other routes than L4T's own suite, and JetPack's own upgrade."""

import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import yaml

from tests.scenarios.test_modules import expect, four_times
from tests.site import tiny_model
from tests.virtual_fleet import local_repository
from tests.virtual_fleet.local_repository import repository_package

LIBRARY = "/usr/lib/aarch64-linux-gnu/libnvinfer.so.10.7.0"


def test_a_library_that_was_swapped_outside_dpkg_is_named_and_built_for(make_site):
    site = make_site(linked="orin-nano-jp6.2", pointed="orin-nx-jp6.2", private="orin-nx-jp6.2")
    site.declare(trt_engines_models=[tiny_model()])
    site.run()
    for host in site.fleet.names:
        site.fleet.fault(host, "swapped-library=10.7")
    for host in ("pointed", "private"):
        site.on(host, "install", "-D", LIBRARY, "/opt/tarball/libnvinfer.so.10")
        site.fleet.fault(host, "none")
    site.on("pointed", "tee", "/etc/ld.so.conf.d/000-tarball.conf", input="/opt/tarball\n")
    site.on("pointed", "ldconfig")
    site.declare("private", trt_engines_overrides={"tiny": {"environment": {"LD_LIBRARY_PATH": "/opt/tarball"}}})
    assert not (site.loads("linked") or site.loads("pointed"))

    wire = site.tap()
    output = site.run("audit", ok=False)
    assert "tiny: TensorRT changed from 10.3.0.30 to 10.7.0.23 [linked, pointed]" in output
    assert f"TensorRT 10.7.0.23 loads from {LIBRARY}, but dpkg installed 10.3.0.30 [linked]" in output
    assert "loads from /opt/tarball/libnvinfer.so.10" in output
    assert len(list(wire.glob("*.sent"))) == len(site.fleet.names)

    assert "its header says TensorRT 10.7.0.23, not 10.3.0.30" in site.run()
    for host in ("linked", "pointed"):
        assert (site.facts(host)["tensorrt"]["version"], site.loads(host)) == ("10.7.0.23", True)


def test_the_module_installs_from_a_local_repository_or_a_signed_source(make_site):
    site = make_site(login="operator", deb="agx-orin-jp6.2-fresh", signed="orin-nano-jp6.2")
    local_repository("10.7", site.directory / "repository.deb")
    for path, content in (*repository_package("10.7").files, *repository_package("11.5").files):
        (site.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (site.directory / path).write_bytes(content)
    key, other_key = sorted(site.directory.glob("var/*/*-keyring.gpg"))
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=key.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        line = f"deb http://127.0.0.1:{server.server_port}/ /"
        site.declare(
            "deb", right={"deb": "repository.deb"}, wrong={"deb": "ordinary.deb"}, told="holds no apt repository"
        )
        site.declare("signed", right={"apt": line, "key": str(key)}, wrong={"apt": line, "key": str(other_key)})
        site.declare("signed", told="not signed")
        (site.directory / "ordinary.deb").write_bytes(next(key.parent.glob("tensorrt_*.deb")).read_bytes())
        refused = {"edgefleet.jetson.tensorrt_packages": {"version": "10.7", "source": "{{ wrong }}"}}
        site.play(
            [
                {**refused, "register": "refused", "ignore_errors": True},
                expect("refused is failed", "told in refused.msg"),
                *four_times("tensorrt_packages", version="10.7", source="{{ right }}"),
                expect(
                    "inventory_hostname == 'deb' or 'remove nvidia-jetpack' in run0.changes | intersect(run1.changes)"
                ),
                {"edgefleet.jetson.tensorrt_info": {"version": "10.7", "load": True}},
            ]
        )
        server.shutdown()
    assert "Remv" not in site.on("signed", "apt-get", "-s", "autoremove")


def test_jetpack_is_upgraded_in_one_run_canaries_first(make_site):
    site = make_site(**dict.fromkeys(("canary", "later"), "orin-nano-jp7.2"))
    upgrade = {"ansible.builtin.command": "apt-get dist-upgrade -y", "become": True}
    (site.directory / "jetpack.yml").write_text(yaml.safe_dump([upgrade]))
    (site.directory / "broken.yml").write_text(yaml.safe_dump([{"ansible.builtin.fail": {"msg": "no network"}}]))
    site.declare(trt_engines_models=[tiny_model(precision="fp16")], trt_engines_stop_services=["app"])
    for host in site.fleet.names:
        site.add_application(host)
    site.run("provision")
    site.declare(rollout_jetpack_tasks="jetpack.yml", rollout_jetpack_l4t="39.2.2", tensorrt_version="11.4")

    def holds(host):
        return site.on(host, "apt-mark", "showhold").split()

    assert "no network" in site.run("upgrade_jetpack", "-e", "rollout_jetpack_tasks=broken.yml", ok=False)
    assert site.statuses() == {"canary": "failed", "later": "held"}
    assert "libnvinfer10" in holds("canary")

    assert "failed, reboot_required (1): canary" in site.run("upgrade_jetpack", ok=False)
    assert ("libnvinfer11" in holds("canary"), site.fleet.boots("canary")) == (True, 1)
    assert site.statuses()["later"] == "held"

    site.declare(jetson_power_allow_reboot=True)
    site.on("canary", "systemctl", "disable", "--now", "app")  # as if it had died of its engines
    assert "2 current; 2 changed" in site.run("upgrade_jetpack")
    for host in site.fleet.names:
        facts = site.facts(host)
        assert (facts["device"]["l4t"], facts["tensorrt"]["version"]) == ("39.2.2", "11.4.1.6")
        assert (site.fleet.boots(host), facts["history"][-1]["reason"]) == (2, "upgrade")
        assert site.loads(host) and site.application_runs(host) and "libnvinfer11" in holds(host)
    assert "0 changed" in site.run("upgrade_jetpack")
