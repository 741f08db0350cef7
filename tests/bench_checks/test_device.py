"""A device as a machine: its walls, its login, its power and its board."""

import subprocess
import time

import pytest
import yaml

from tests.virtual_fleet import Fleet, FleetError
from tests.virtual_fleet.image import python38

CAPABILITIES = {"net_admin": 12, "sys_module": 16, "sys_rawio": 17, "sys_admin": 21, "sys_boot": 22, "sys_time": 25}
RESET_REASON = "/sys/devices/platform/bus@0/c360000.pmc/reset_reason"
GPU_MIN = "/sys/class/devfreq/17000000.gpu/min_freq"


def cat(fleet, name, path):
    return fleet.exec(name, ["cat", path]).stdout.strip()


def ssh(fleet, name, *command, program="ssh", input=""):
    host = yaml.safe_load((fleet.inventory / "00-hosts.yml").read_text())["orin_fleet"]["hosts"][name]
    options = [f'UserKnownHostsFile="{fleet.directory}/ssh/known_hosts"', f"Port={host['ansible_port']}"]
    options += ["StrictHostKeyChecking=yes", "BatchMode=yes", f"ConnectTimeout={10 if command != ('true',) else 1}"]
    argv = [program, "-F", "none", "-i", host["ansible_ssh_private_key_file"], *(f"-o{option}" for option in options)]
    target = f"{host['ansible_user']}@{host['ansible_host']}"
    return subprocess.run([*argv, target, *command], input=input, capture_output=True, text=True)


def test_no_way_in_has_the_capabilities_that_reach_the_kernel(fleet):
    for status in (cat(fleet, "nano", "/proc/self/status"), ssh(fleet, "nano", "sudo cat /proc/self/status").stdout):
        fields = dict(line.split(":", 1) for line in status.splitlines())
        assert fields["Uid"].split() == ["0"] * 4
        for mask in (int(fields["CapEff"], 16), int(fields["CapBnd"], 16)):
            assert not [name for name, bit in CAPABILITIES.items() if mask >> bit & 1]


def test_proc_sys_is_read_only(fleet):
    # The host name is the device's own, so that a write that got through would do no harm.
    result = fleet.exec("nano", ["tee", "/proc/sys/kernel/hostname"], input="nano", check=False)
    assert "Read-only file system" in result.stderr


def test_writes_stay_on_the_device(fleet):
    fleet.exec("nano", ["touch", "/etc/only-on-nano", "/usr/only-on-nano"])
    assert fleet.exec("nx", ["ls", "/etc/only-on-nano"], check=False).returncode
    assert subprocess.run(["ls", "/etc/only-on-nano", "/usr/only-on-nano"], capture_output=True).stdout == b""
    owners = fleet.exec("nano", ["stat", "-c", "%u %a", "/", "/var", "/var/lib", "/etc", "/opt", "/usr"]).stdout
    assert set(owners.splitlines()) == {"0 755"}


def test_the_operator_logs_in_without_root(fleet):
    assert ssh(fleet, "nano", "jetson_clocks").stdout.startswith("Error: Run this script")
    result = ssh(fleet, "nano", "sudo -n id -u")
    assert (result.stdout, result.stderr) == ("0\n", "")
    assert "/home/operator" in ssh(fleet, "nano", program="sftp", input="pwd\n").stdout


def test_jetpack_5_has_python_38(fleet):
    if not python38():
        pytest.skip("this machine has no Python 3.8")
    assert ssh(fleet, "xavier", "python3 -c 'import ssl, sys; print(sys.version)'").stdout.startswith("3.8.")


def test_a_reset_keeps_the_disk_and_unlocks_the_clocks(fleet):
    boots, boot_id = fleet.boots("nano"), cat(fleet, "nano", "/proc/sys/kernel/random/boot_id")
    fleet.exec("nano", ["touch", "/opt/kept", "/tmp/lost"])
    fleet.exec("nano", ["jetson_clocks"])
    assert cat(fleet, "nano", GPU_MIN) == "918000000"
    Fleet(fleet.directory).reset("nano")
    assert fleet.boots("nano") == boots + 1
    assert cat(fleet, "nano", "/proc/sys/kernel/random/boot_id") != boot_id
    assert fleet.exec("nano", ["ls", "/opt/kept", "/tmp/lost"], check=False).stdout == "/opt/kept\n"
    assert (cat(fleet, "nano", GPU_MIN), cat(fleet, "nano", RESET_REASON)) == ("306000000", "SYS_RESET_N")
    assert fleet.calls("nano", "jetson_clocks")[-1]["boot_id"] == boot_id
    assert fleet.exec("nano", ["journalctl", "-b", "-1"], check=False).returncode


def test_off_and_on_with_a_persistent_journal_and_swap(fleet):
    for argv in ("mkdir /var/log/journal", "journalctl --flush", "fallocate -l 1M /swapfile", "mkswap /swapfile"):
        fleet.exec("nx", argv.split())
    fleet.exec("nx", ["tee", "-a", "/etc/fstab"], input="/swapfile none swap sw 0 0\n")
    fleet.off("nx")
    assert "Connection refused" in ssh(fleet, "nx", "true").stderr
    with pytest.raises(FleetError, match="is off"):
        fleet.exec("nx", ["true"])
    fleet.on("nx")
    assert "PMC reset source" in fleet.exec("nx", ["journalctl", "-b", "-1"]).stdout
    assert "/swapfile" in cat(fleet, "nx", "/proc/swaps")


def test_nvpmodel_asks_for_a_reboot_as_captured(fleet, shared, eventually):
    refused = fleet.exec("fresh", ["nvpmodel", "-m", "0"], check=False)
    capture = (shared / "captures/jetson/nvpmodel-m/agx-orin-64gb-unknown-stdin-closed.txt").read_text()
    assert (refused.returncode, refused.stdout + refused.stderr) == (234, capture.replace("mode: 2", "mode: 0"))
    boots = fleet.boots("fresh")
    fleet.exec("fresh", ["nvpmodel", "-m", "0"], input="yes\n", check=False)
    eventually(lambda: fleet.boots("fresh") > boots)
    assert fleet.exec("fresh", ["nvpmodel", "-q"]).stdout == "NV Power Mode: MAXN\n0\n"
    assert cat(fleet, "fresh", "/sys/devices/platform/gpu.0/tpc_pg_mask") == "0"
    assert cat(fleet, "fresh", RESET_REASON) == "MAINSWRST"


def test_locked_clocks_show_as_captured(fleet, shared):
    for argv in ("nvpmodel -m 2", "jetson_clocks --store /tmp/clocks", "jetson_clocks --fan"):
        fleet.exec("nano", argv.split())
    capture = (shared / "captures/jetson/jetson-clocks-show/orin-nano-8gb-super-jp6.2-locked-fan.txt").read_text()
    assert fleet.exec("nano", ["jetson_clocks", "--show"]).stdout.split() == capture.split()
    assert fleet.exec("nano", ["jetson_clocks", "--store", "/tmp/clocks"], check=False).returncode == 1
    fleet.exec("nano", ["jetson_clocks", "--restore", "/tmp/clocks"])
    assert cat(fleet, "nano", GPU_MIN) == "306000000"
    fleet.exec("nano", ["nvpmodel", "-m", "1"])


def test_a_store_made_while_the_fan_control_is_down_makes_the_restore_stop_it(fleet):
    for argv in ("systemctl stop nvfancontrol", "jetson_clocks --store /tmp/early", "systemctl start nvfancontrol"):
        fleet.exec("nx7", argv.split())
    assert "Invalid persistence mode" in fleet.exec("nx7", ["jetson_clocks", "--restore", "/tmp/early"]).stderr
    assert fleet.exec("nx7", ["systemctl", "is-active", "nvfancontrol"], check=False).stdout == "inactive\n"


def test_jetson_clocks_hides_a_failed_write_and_stops_half_way_without_a_gpu_node(fleet):
    fleet.fault("nx7", "clock-writes-fail")
    assert "Failed to max GPU" in fleet.exec("nx7", ["jetson_clocks"]).stdout
    assert cat(fleet, "nx7", GPU_MIN) == "306000000"
    fleet.fault("nx7", "no-gpu-devfreq")
    fleet.reset("nx7")
    assert fleet.exec("nx7", ["jetson_clocks"], check=False).returncode == 1
    assert cat(fleet, "nx7", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_min_freq") == "1984000"
    fleet.fault("nx7", "none")
    fleet.reset("nx7")


def test_thor_has_its_own_mask_file(fleet):
    assert cat(fleet, "thor", "/opt/nvidia/l4t-gpusetup/gpu_pg_mask") == "gpu_pg_mask_param=512"


def test_link_faults(fleet, eventually):
    boots = fleet.boots("thor")
    fleet.fault("thor", "link-silent=60")
    assert "timed out" in ssh(fleet, "thor", "true").stderr
    fleet.fault("thor", "link-cut=60")
    assert "Connection refused" in ssh(fleet, "thor", "true").stderr
    fleet.fault("thor", "none")
    fleet.fault("thor", "link-cut=0.2")
    eventually(lambda: ssh(fleet, "thor", "true").returncode == 0)
    assert fleet.boots("thor") == boots


def test_1970_is_only_the_devices_wall_clock(fleet):
    fleet.fault("xavier", "clock-1970")
    code = "import threading, time; t = time.monotonic(); threading.Event().wait(0.1); print(time.monotonic() - t)"
    assert 0.09 < float(fleet.exec("xavier", ["python3", "-c", code]).stdout) < 10
    assert ssh(fleet, "xavier", "sudo date +%Y").stdout == "1970\n"
    assert "is not valid yet" in fleet.exec("xavier", ["apt-get", "update"], check=False).stderr
    fleet.exec("xavier", ["nvpmodel", "-q"])
    assert fleet.calls("xavier", "nvpmodel")[-1]["start"] == pytest.approx(time.time(), abs=10)


def test_a_full_disk_keeps_its_content_over_a_reset_and_when_cleared(fleet):
    store = "/var/lib/trt-engines"
    fleet.exec("thor", ["mkdir", store])
    fleet.exec("thor", ["tee", f"{store}/before"], input="a")
    fleet.fault("thor", "disk-full=1")
    fleet.exec("thor", ["tee", f"{store}/during"], input="b")
    fleet.reset("thor")
    fill = ["fallocate", "-l", "2M", f"{store}/large"]
    assert "No space left" in fleet.exec("thor", fill, check=False).stderr
    fleet.fault("thor", "none")
    fleet.exec("thor", fill)
    assert fleet.exec("thor", ["cat", f"{store}/before", f"{store}/during"]).stdout == "ab"
    assert fleet.exec("thor", ["stat", "-c", "%u %a", store]).stdout == "0 755\n"


def test_sensors_follow_faults(fleet):
    fleet.fault("nano", "hot")
    fleet.fault("nano", "gpu-busy")
    assert cat(fleet, "nano", "/sys/class/thermal/thermal_zone8/temp") == "101000"
    assert int(cat(fleet, "nano", "/sys/devices/platform/gpu.0/load")) > 900
    assert cat(fleet, "nano", "/sys/class/hwmon/hwmon1/name") == "ina3221"


@pytest.mark.parametrize("fault", ["gremlins", "slow-build", "hot=3"])
def test_a_misspelt_fault_is_refused(fleet, fault):
    with pytest.raises(FleetError):
        fleet.fault("nano", fault)
