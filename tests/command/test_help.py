"""What the command says of itself, to a person and to a shell."""

import re
import subprocess

import pytest
import yaml

from edgefleet.cli import _COMMANDS
from tests.site import CHECKOUT


def test_the_help_lists_each_command_once_under_its_job(command):
    shown = command("--help").stdout
    assert sorted(re.findall(r"^  (\w+)  ", shown, re.MULTILINE)) == sorted(_COMMANDS)
    assert re.search(r"^Release:\n  rebuild .*\n  activate .*\n  rollback ", shown, re.MULTILINE)
    assert max(map(len, shown.splitlines())) <= 80
    bare = command()
    assert (bare.returncode, bare.stderr) == (2, shown)


def test_the_version_is_the_collections_and_leads_the_changelog(command):
    version = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]
    assert command("--version").stdout == f"edgefleet {version}\n"
    assert re.search(r"^## (\d.*)", (CHECKOUT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[1] == version


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["rebuild", "report"]),
        ("rebuild --un", ["--until-done"]),
        ("status --format p", ["prometheus"]),
        ("explain bu", ["build.log"]),
        ("plan -i bu", ["build.log"]),
    ],
)
def test_bash_completes(tmp_path, command, typed, offered):
    (tmp_path / "build.log").touch()
    (tmp_path / "completion").write_text(command("completion", "bash").stdout)
    press_tab = """
        source completion
        COMP_WORDS=(edgefleet "$@") COMP_CWORD=$#
        [[ $(complete -p edgefleet) =~ -F\\ ([^ ]+) ]] && "${BASH_REMATCH[1]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash", "-c", press_tab, "bash", *typed.split()], capture_output=True, text=True)
    assert sorted(done.stdout.split()) == offered, done.stderr
