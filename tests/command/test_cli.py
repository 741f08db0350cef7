import datetime
import json
import subprocess
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore, blank_facts

import edgefleet


def command(directory, *arguments):
    argv = [sys.executable, "-m", "edgefleet", *arguments]
    return subprocess.run(argv, cwd=directory, input="", capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("plan", "No host matched"),
        ("status", "No host matched"),
        ("explain x", "Cannot read"),
        ("init", "exist"),
        ("rollback --to v2", "MODEL=VERSION"),
        ("rollback --to m=1 --to m=2", "two versions"),
        ("history --at tuesday", "is no date"),
        ("uninstall", "needs -l"),
        ("rebuild --for 12h", "Give both"),
        ("rebuild --until-done --for 12", "with a unit"),
        ("rebuild --until-done --for 1000d", "at most 28d"),
        ("rebuild --until-done --check", "Leave one out"),
        ("status --json --format prometheus", "Keep one"),
    ],
)
def test_a_mistake_is_told_without_a_traceback(tmp_path, arguments, told):
    edgefleet.init(tmp_path)
    done = command(tmp_path, *arguments.split())
    assert done.returncode and told in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_explain_reads_other_encodings(tmp_path, encoding):
    (tmp_path / "log").write_text("&&&& PASSED TensorRT.trtexec\n", encoding)
    assert json.loads(command(tmp_path, "explain", "log", "--json").stdout)["passed"] is True


def test_passwords_reach_ansible(tmp_path):
    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {ansible_host: 127.0.0.1}}}")
    sealed = VaultLib().encrypt("rollout_waves: [nonsense]\ntrt_engines_models: [{name: m}]", VaultSecret(b"sesame"))
    (tmp_path / "inventory/group_vars/orin_fleet.yml").write_bytes(sealed)
    access = edgefleet.Access(become_password="sudo", vault_passwords={"default": "sesame"})
    project = edgefleet.Project(tmp_path, access=access)
    assert project.status()[0].condition == "never seen"
    assert "nonsense" in project.plan().hosts["a"].failure.message


def test_the_history_answers_for_a_day_or_a_moment(tmp_path):
    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {}, new: {}, old: {}}}")
    times = [None, None, "2026-12-22T14:00:00Z", "2026-12-24T09:00:00Z"]
    history = [{"time": time, "reason": "rebuild", "versions": {"m": f"v{n}"}} for n, time in enumerate(times)]
    store = FactsStore(tmp_path / "inventory" / ".build_facts")
    store.write("a", {**blank_facts(), "history": [*history[:3], "junk", history[3]]})
    store.write("old", {**blank_facts(), "engines": {"m": {"onnx_sha256": "ab" * 32}}})
    project = edgefleet.Project(tmp_path)

    def ran(at):
        return [each.versions["m"] for each in project.history(at=at, limit="a")]

    assert ran(datetime.date(2026, 12, 22)) == ["v1", "v2"]
    assert (ran("2026-12-22 14:30+01:00"), ran("2026-12-22t14:00z"), ran("2027-01-01")) == (["v1"], ["v2"], ["v3"])
    assert command(tmp_path, "history", "--at", "2026-12-23").stdout.splitlines()[1:] == [
        "a\t2026-12-22T14:00:00Z\t2026-12-24T09:00:00Z\tm v2\trebuild\t-",
        "new\t-\t-\t-\tnothing recorded\t-",
        "old\t-\t-\tm abababababab\tunknown\t-",
    ]


def test_prune_drops_only_the_facts_of_hosts_that_left_a_readable_inventory(tmp_path):
    edgefleet.init(tmp_path)
    (tmp_path / "ansible.cfg").write_text("[defaults]\ninventory = inventory\n")
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {}}}")
    (tmp_path / "inventory/01-more.yml").write_text("orin_fleet: {hosts: {b: {")
    store = FactsStore(tmp_path / "inventory" / ".build_facts")
    for host in ("a", "b", "gone:1"):
        store.write(host, blank_facts())
    assert command(tmp_path, "prune").returncode
    (tmp_path / "inventory/01-more.yml").write_text("orin_fleet: {hosts: {b: {}}}")
    assert command(tmp_path, "prune", "--check").stdout == "Would drop the facts of gone:1\n"
    assert store.hosts() == ["a", "b", "gone:1"]
    assert edgefleet.Project(tmp_path).prune() == ["gone:1"]
    assert store.hosts() == ["a", "b"]
