"""What a run tells Ansible's callbacks, and what it enters in the release log."""

import json
import subprocess

from tests.site import tiny_model
from tests.virtual_fleet import models

# As ansible.posix.json does, it prints one document at the end.
CALLBACK = """
import json
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "document"
    changed = []

    def v2_runner_on_ok(self, result):
        if result.is_changed():
            self.changed.append(result.task_name)

    def v2_playbook_on_stats(self, stats):
        self._display.display(json.dumps({"changed": self.changed}))
"""


def git(site, *arguments):
    return subprocess.check_output(["git", "-C", site.directory, *arguments], text=True).strip()


def run_with_json_callback(site, playbook):
    """Its document, and what it told beside that."""
    (site.directory / "callbacks").mkdir(exist_ok=True)
    (site.directory / "callbacks" / "document.py").write_text(CALLBACK)
    environment = {**site.environment, "ANSIBLE_CALLBACK_PLUGINS": "callbacks", "ANSIBLE_STDOUT_CALLBACK": "document"}
    command = [site.programs / "ansible-playbook", playbook]
    done = subprocess.run(command, cwd=site.directory, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout), done.stderr


def declare(site, number):
    models.tiny(site.directory / "tiny.onnx", seed=number)
    site.declare(trt_engines_models=[tiny_model(version=f"v{number}")])


def test_a_run_tells_what_it_changed_and_only_a_run_that_changes_hosts_is_logged(make_site):
    site = make_site(orin="orin-nano-jp6.2")
    declare(site, 1)
    (site.directory / ".gitignore").write_text("/fleet/devices\n/fleet/image\n/fleet/ssh\n/callbacks\n")
    git(site, "init", "-q")
    git(site, "config", "user.name", "ci")
    git(site, "config", "user.email", "ada@example.invalid")
    git(site, "add", ".")
    git(site, "commit", "-qm", "Declare v1")
    commit = git(site, "rev-parse", "HEAD")

    document, told = run_with_json_callback(site, "edgefleet.jetson.rebuild_engines")
    assert document == {"changed": ["Build, prove and switch"]}
    assert "[orin] canary | tiny | building" in told

    declare(site, 2)
    log = site.log()
    site.run("rebuild_engines", "--check")
    site.run("audit", ok=False)
    site.run("validate")
    assert site.log() == log

    assert "\n-tiny v1\n+tiny v2\n" in site.run("rebuild_engines", "--diff")
    authors = [{"commit": None, "dirty": False, **entry["author"]} for entry in site.rollouts()]
    assert authors == [{"who": "ci", "commit": commit, "dirty": dirty} for dirty in (False, True)]

    declare(site, 3)
    site.environment["ANSIBLE_NO_LOG"] = "true"
    output = site.run()
    assert site.facts("orin")["engines"]["tiny"]["version"] == "v3"
    assert "tiny" not in output


def test_a_wrong_sudo_password_is_called_wrong_and_a_missing_one_missing(make_site):
    site = make_site(login="operator", **dict.fromkeys(("right", "wrong", "denied", "missing"), "orin-nano-jp6.2"))
    for host in site.fleet.names:
        site.fleet.fault(host, "sudo-password=4711")
    site.declare("right", ansible_become_password="4711")
    for host in ("wrong", "denied"):
        site.declare(host, ansible_become_password="1234")
    site.on("denied", "sed", "-i", "s/pam_unix.so/pam_deny.so/", "/etc/pam.d/sudo")  # sudo then asks for none
    site.declare(trt_engines_models=[tiny_model()])

    site.run(ok=False)

    assert site.facts("right")["status"] == "current"
    for host, told in (("wrong", "refuses the"), ("denied", "refuses the"), ("missing", "needs a")):
        failure = site.facts(host)["failure"]
        assert (failure["cause"], failure["message"].partition(" password")[0]) == ("login", f"sudo {told}")
