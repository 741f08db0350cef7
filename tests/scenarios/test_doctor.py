import json
import re
import subprocess
import tarfile

from tests.site import BIN, tiny_model
from tests.virtual_fleet import ENGINE_MARKER, PROFILES

TRTEXEC = "/usr/src/tensorrt/bin/trtexec"


def doctor(site, *arguments):
    command = [BIN / "edgefleet", "doctor", "--json", "-f", "12", *arguments]
    done = subprocess.run(command, cwd=site.directory, env=site.environment, capture_output=True, text=True)
    return json.loads(done.stdout)


def named(host, finding):
    return [each["name"] for each in host["beliefs"] if each["finding"] == finding]


def test_every_profile_passes_and_is_left_as_it_was(make_site):
    site = make_site(login="operator", **{name: name for name in PROFILES})
    serving, secret = "orin-nano-jp6.2", "hunter2-token"
    site.declare(serving, trt_engines_models=[tiny_model()], trt_engines_self_repair=True)
    site.run("rebuild_engines", "-l", serving)
    site.declare("orin-nx-jp6.2", trt_engines_trtexec=["env", f"TOKEN={secret}", TRTEXEC])
    site.on(serving, "systemd-run", "--unit=chatty", "echo", secret)

    def state(host):
        commands = ("dpkg --list", "nvpmodel -q", "jetson_clocks --show", "find /var/lib -maxdepth 2 -path *doctor*")
        return [site.on(host, *command.split()) for command in commands]

    before, store, facts = {host: state(host) for host in PROFILES}, site.disk(serving), site.facts(serving)
    result = doctor(site)

    assert result["ok"], "\n".join(result["summary"])
    assert ({host: state(host) for host in PROFILES}, site.disk(serving), site.facts(serving)) == (before, store, facts)
    for name, host in result["hosts"].items():
        assert (len(named(host, "held")), len(named(host, "not tried"))) == ((9, 4) if "fresh" in name else (13, 0))
        with tarfile.open(host["archive"]) as archive:
            files = {member.name: archive.extractfile(member).read() for member in archive}
        assert not any(secret.encode() in each or ENGINE_MARKER in each for each in files.values())
        assert b"thermal_zone0/temp" in files["doctor/nodes.txt"]
        assert "fresh" in name or b'"values"' in files["doctor/exports/fp16.json"]


def test_it_names_the_belief_that_a_board_breaks(make_site):
    breaks = {
        "identity.module": "printf nvidia,p9999\\\\0nvidia,tegra234 > /sys/firmware/devicetree/base/compatible",
        "identity.release": "sed -i s/4.3,/4.4,/ /etc/nv_tegra_release",
        "modes.query": "rm /var/lib/nvpmodel/status",
        "modes.gpu_mask": "echo 252 > /sys/devices/platform/gpu.0/tpc_pg_mask",
        "sensors.temperature": "echo 49000000 > /sys/class/thermal/thermal_zone0/temp",
        "sensors.power": "rm /sys/class/hwmon/hwmon1",
        "sensors.reset_reason": "echo GREMLIN > /sys/devices/platform/bus@0/c360000.pmc/reset_reason",
        "clocks.read": "rm -r /sys/class/devfreq/*",
    }
    site = make_site(**dict.fromkeys(("read", "swapped", "failing"), "orin-nano-jp6.2"), weak="orin-nano-jp7.2")
    for command in breaks.values():
        site.on("read", "sh", "-c", command)
    faults = {"swapped": "swapped-library=10.7 clock-writes-fail", "failing": "build-fails", "weak": "weak-module"}
    for host, kinds in faults.items():
        for kind in kinds.split():
            site.fleet.fault(host, kind)

    looked = doctor(site, "-l", "read", "--check")
    assert sorted(named(looked["hosts"]["read"], "not held")) == sorted([*breaks, "tensorrt.library"])
    assert not (site.directory / "diagnostics").exists()

    result = doctor(site, "-l", ",".join(faults))
    assert {name: named(host, "not held") for name, host in result["hosts"].items()} == {
        "swapped": ["clocks.lock", "tensorrt.library"],
        "failing": ["models.fp16", "models.dynamic_shapes", "models.nms"],
        "weak": ["models.fp16"],
    }
    assert (result["exit_status"], site.fleet.boots("weak")) == (2, 2)
    assert re.search(r"not held +tensorrt.library: TensorRT 10.7.0.23 loads from", "\n".join(result["summary"]))
