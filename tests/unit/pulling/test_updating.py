"""The launcher and the agent's own code, as real programs."""

import subprocess
import sys

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.pulling import command, units, updating
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.zipapp import worker_bytes

from tests.stores import program


def test_the_agent_arrives_by_its_order(world):
    store, world.agent = world.boards["r1"].store, worker_bytes()
    world.release("a2")
    with pytest.raises(updating.NewAgent):
        world.poll()
    assert (store.agent.read_bytes(), store.earlier_agent.read_bytes()) == (world.agent, b"the worker")
    world.poll()
    assert world.live() == ["a2"]


@pytest.mark.parametrize("code", [b"import no_such_module", b"", b"PK\x03\x04 and no more"])
def test_one_that_does_not_start_is_not_installed(world, code):
    world.agent = code
    world.release("a2")
    world.poll()
    run = world.run()
    assert (run.causes, world.live()) == ({"r1": "agent"}, ["a1"])
    assert "does not start" in run.summary

    world.agent = b"the worker"
    world.run()
    world.poll()
    assert world.live() == ["a2"]


def test_one_that_crashes_later_gives_way_to_the_one_before(world, monkeypatch):
    store, world.agent = world.boards["r1"].store, worker_bytes()
    world.release("a2")
    with pytest.raises(updating.NewAgent):
        world.poll()
    monkeypatch.setattr(sys, "argv", [str(store.earlier_agent)])
    assert command.main("due", str(store.root)) == units.FAILED
    assert store.agent.read_bytes() == b"the worker"
    assert world.run().causes == {"r1": "agent"}


@pytest.mark.parametrize(
    ("agent", "output", "status"),
    [
        ("print('new')", "new\n", 0),
        (f"print('new'); exit({units.FAILED})", "new\n", 1),
        ("1 / 0", "before now\n", 0),
        (None, "before now\n", 0),
        (f"open(__file__, 'w').write('print(2)'); exit({units.RUN_AGAIN})", "2\n", 0),
    ],
    ids=["well", "its order fails", "it crashes", "it is gone", "it is replaced"],
)
def test_the_launcher_runs_the_agent_before_only_after_a_crash(tmp_path, agent, output, status):
    store = Store(tmp_path)
    store.pulling.mkdir(parents=True)
    store.earlier_agent.write_text("import sys; print('before', sys.argv[2])")
    if agent:
        store.agent.write_text(agent)
    as_root = "import os; os.geteuid = lambda: 0\n" + units.launcher_text(store)
    done = subprocess.run([sys.executable, "-c", as_root], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (output, status)


def test_systemd_reads_the_units_without_a_complaint(tmp_path, monkeypatch):
    monkeypatch.setattr(units, "LAUNCHER", sys.executable)
    (tmp_path / units.SERVICE).write_text(units.service_text(Store("/var/lib/trt-engines")))
    (tmp_path / units.TIMER).write_text(units.timer_text(300))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", tmp_path / units.TIMER], capture_output=True, text=True
    )
    assert (done.returncode, [line for line in done.stderr.splitlines() if "edgefleet" in line]) == (0, [])
