import subprocess
import sys

from tests.site import CHECKOUT, Site


def test_with_no_virtual_fleet_the_demo_says_so_and_builds_on_this_machine(tmp_path):
    for name in ("ansible.cfg", "collections", "inventory", "playbooks", "rebuild_engines.yml"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    program = (
        "import sys, tools.demo as demo\n"
        f"demo._CHECKOUT, demo.unavailable_reason = {str(tmp_path)!r}, lambda: 'no namespaces'\n"
        "status = demo.main(); demo._down(); sys.exit(status)"
    )
    command, environment = [sys.executable, "-c", program], Site(tmp_path / "site").environment
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "No virtual fleet here: no namespaces" in done.stdout
    assert "localhost: current, no Jetson, rtx 1." in done.stdout
    assert "make demo-down" in done.stdout
    assert "deprecat" not in (done.stdout + done.stderr).lower()
