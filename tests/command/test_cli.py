import json
import subprocess
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore, blank_facts

import edgefleet


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("plan", "No host matched"),
        ("status", "No host matched"),
        ("log --limit=", "The limit is empty"),
        ("merge ansible.cfg", "is not JSON"),
        ("explain x", "Cannot read"),
        ("init", "exist"),
        ("rollback --to v2", "MODEL=VERSION"),
        ("rollback --to m=1 --to m=2", "two versions"),
        ("history --at tuesday", "is no date"),
        ("history --at 0001-01-01T00:00+01:00", "is no date"),
        ("uninstall", "needs -l"),
        ("rebuild --for 12h", "Give both"),
        ("rebuild --until-done --for 12", "with a unit"),
        ("rebuild --until-done --for 1000d", "at most 28d"),
        ("rebuild --until-done --check", "Leave one out"),
        ("status --json --format prometheus", "Keep one"),
    ],
)
def test_a_mistake_is_told_without_a_traceback(tmp_path, command, arguments, told):
    edgefleet.init(tmp_path)
    done = command(*arguments.split())
    assert done.returncode and told in done.stderr and "Traceback" not in done.stderr
    assert "playbooks/plays" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_explain_reads_other_encodings(tmp_path, command, encoding):
    (tmp_path / "log").write_text("&&&& PASSED TensorRT.trtexec\n", encoding)
    assert json.loads(command("explain", "log", "--json").stdout)["passed"] is True


def test_passwords_reach_ansible(tmp_path):
    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {ansible_host: 127.0.0.1}}}")
    sealed = VaultLib().encrypt("rollout_waves: [nonsense]\ntrt_engines_models: [{name: m}]", VaultSecret(b"sesame"))
    (tmp_path / "inventory/group_vars/orin_fleet.yml").write_bytes(sealed)
    access = edgefleet.Access(become_password="sudo", vault_passwords={"default": "sesame"})
    project = edgefleet.Project(tmp_path, access=access)
    assert project.status()[0].condition == "never seen"
    assert "nonsense" in project.plan().hosts["a"].failure.message


def test_prune_drops_only_the_facts_of_hosts_that_left_a_readable_inventory(tmp_path, command):
    edgefleet.init(tmp_path)
    (tmp_path / "ansible.cfg").write_text("[defaults]\ninventory = inventory\n")
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {}}}")
    (tmp_path / "inventory/01-more.yml").write_text("orin_fleet: {hosts: {b: {")
    store = FactsStore(tmp_path / "inventory" / ".build_facts")
    for host in ("a", "b", "gone:1"):
        store.write(host, blank_facts())
    assert command("prune").returncode
    (tmp_path / "inventory/01-more.yml").write_text("orin_fleet: {hosts: {b: {}}}")
    assert command("prune", "--check").stdout == "Would drop the facts of gone:1\n"
    assert store.hosts() == ["a", "b", "gone:1"]
    assert edgefleet.Project(tmp_path).prune() == ["gone:1"]
    assert store.hosts() == ["a", "b"]


def test_a_wrong_ansible_cfg_is_told_without_a_traceback(tmp_path):
    (tmp_path / "ansible.cfg").write_text("inventory = no section")
    done = subprocess.run([sys.executable, "-m", "edgefleet", "log"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "ansible.cfg" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("has_own", [False, True])
def test_init_has_git_ignore_the_facts_and_keep_the_log(tmp_path, has_own):
    if has_own:
        (tmp_path / ".gitignore").write_text("notes\n")
    edgefleet.init(tmp_path)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    paths = ["notes", "inventory/.build_facts/a.json", "inventory/.releases/format.json"]
    ignored = subprocess.run(["git", "check-ignore", *paths], cwd=tmp_path, capture_output=True, text=True).stdout
    assert ignored.split() == (paths[:2] if has_own else paths[1:2])
