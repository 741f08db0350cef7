"""The init, through systemctl and systemd-run."""

from tests.virtual_fleet.onboard.unit_files import expand, split

ONESHOT = "[Service]\nType=oneshot\nRemainAfterExit=yes\n"
ENABLED = "[Install]\nWantedBy=multi-user.target\n"


def install(fleet, unit, text):
    fleet.exec("agx", ["tee", f"/etc/systemd/system/{unit}.service"], input=text)


def active(fleet, unit):
    return fleet.exec("agx", ["systemctl", "is-active", unit], check=False).stdout.strip()


def test_quoting():
    words = split(r"""/bin/echo "a b" 'c "d"' e\sf "" $$HOME ${X}y $X""")
    assert expand(words, {"X": "1 2"}) == ["/bin/echo", "a b", 'c "d"', "e f", "", "$HOME", "1 2y", "1", "2"]


def test_enabled_units_start_at_boot_in_order_and_stop_at_reboot(fleet, eventually):
    fleet.exec("agx", ["mkfifo", "/opt/gate"])
    install(fleet, "repair", f"[Unit]\nBefore=app.service\n{ONESHOT}ExecStart=/bin/cat /opt/gate\n{ENABLED}")
    stop = "ExecStop=/bin/touch /opt/100%%\n"
    install(fleet, "app", f"[Service]\nExecStart=/bin/sleep 600\n{stop}{ENABLED}")
    fleet.exec("agx", ["systemctl", "enable", "app", "repair"])
    fleet.reset("agx")
    assert (active(fleet, "repair"), active(fleet, "app")) == ("activating", "inactive")
    assert fleet.exec("agx", ["timeout", "0.3", "systemctl", "start", "app"], check=False).returncode == 124
    fleet.exec("agx", ["tee", "/opt/gate"])
    eventually(lambda: active(fleet, "app") == "active")
    fleet.exec("agx", ["systemctl", "disable", "app", "repair"])
    boots = fleet.boots("agx")
    fleet.exec("agx", ["systemctl", "reboot"], check=False)
    eventually(lambda: fleet.boots("agx") > boots)
    fleet.exec("agx", ["ls", "/opt/100%"])
    assert active(fleet, "app") == "inactive"


def test_a_failed_oneshot_fails_its_start(fleet):
    install(fleet, "bad", f"{ONESHOT}ExecStart=/bin/false\n")
    install(fleet, "excused", f"{ONESHOT}ExecStart=-/bin/false\n")
    assert fleet.exec("agx", ["systemctl", "start", "bad"], check=False).returncode == 1
    fleet.exec("agx", ["systemctl", "restart", "excused"])
    assert (active(fleet, "bad"), active(fleet, "excused")) == ("failed", "active")
    assert fleet.exec("agx", ["systemctl", "start", "absent"], check=False).returncode == 5
    assert fleet.exec("agx", ["systemctl", "--fast", "start", "excused"], check=False).returncode == 1


def test_a_transient_unit_owns_its_name_and_all_its_processes(fleet, eventually):
    def sleepers():
        return fleet.exec("agx", ["find", "/proc", "-maxdepth", "2", "-lname", "*/sleep"], check=False).stdout.split()

    code = "import subprocess; subprocess.run(['sleep', '600'], start_new_session=True)"
    run = ["systemd-run", "--unit", "job", "--collect", "--setenv=A=b c", "--", "python3", "-c", code]
    fleet.exec("agx", run)
    assert "already exists" in fleet.exec("agx", run, check=False).stderr
    eventually(sleepers)
    assert "A=b c\0" in fleet.exec("agx", ["cat", sleepers()[0].replace("exe", "environ")]).stdout
    fleet.exec("agx", ["systemctl", "stop", "job"])
    assert not sleepers()
    fleet.exec("agx", ["systemd-run", "--unit=job", "false"])
    eventually(lambda: active(fleet, "job") == "failed")
    assert fleet.exec("agx", run, check=False).returncode == 1
    fleet.exec("agx", ["systemctl", "reset-failed", "job"])
    fleet.exec("agx", ["systemd-run", "--unit=job", "--service-type=oneshot", "mkdir", "/opt/once"])
