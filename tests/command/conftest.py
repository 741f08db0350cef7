import gc
import os
import signal
import subprocess

import pytest

import edgefleet
from edgefleet.cli import main
from tests.command.logs import Records


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def unavailable():
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture
def records(tmp_path):
    return Records(tmp_path / "inventory")


@pytest.fixture
def project(tmp_path):
    """A starter project with the hosts a, b, c and d."""
    edgefleet.init(tmp_path)
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: , b: , c: , d: }}")
    return edgefleet.Project(tmp_path)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `edgefleet` in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pytest's process keeps its own settings
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as end:
            status = end.code
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run
