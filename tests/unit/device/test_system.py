import os
import sys

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.supervise import Supervisor
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.secrets import redact, secrets_of
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import apt, search_paths, systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.busy import require_idle
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import make_directory
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed


def supervised(tmp_path, script, require_wanted=lambda: None):
    store = Store(tmp_path)
    make_directory(store.work)
    supervisor = Supervisor(
        store, tmp_path / "log", Model("m", "", environment={"TOKEN": "s3cret"}), 60, require_wanted
    )
    return supervisor.run([sys.executable, "-c", script])


def test_a_secret_that_a_builder_prints_never_reaches_the_disk(tmp_path):
    script = "import os, time\nfor part in 'a s3', 'cret b':\n    os.write(1, part.encode()); time.sleep(0.05)"
    assert supervised(tmp_path, script) == (0, "a ******** b")
    assert (tmp_path / "log").read_text() == "a ******** b"


def test_a_huge_log_keeps_its_start_and_its_end(tmp_path):
    done = supervised(tmp_path, "print('first'); print(('x' * 99 + '\\n') * 120000); print('[E] last')")
    assert (done.output[:5], done.output[-9:]) == ("first", "[E] last\n")
    assert (tmp_path / "log").stat().st_size < 9 << 20


def test_a_builder_whose_child_keeps_the_pipe_open_still_ends(tmp_path):
    done = supervised(tmp_path, "import subprocess; subprocess.Popen(['sleep', '600']); print('done')")
    assert done == (0, "done\n")


def test_a_builder_is_ended_once_its_engine_is_no_longer_wanted(tmp_path):
    def until_it_has_spoken():
        if (tmp_path / "log").read_text():
            raise FleetError("revoked")

    with pytest.raises(FleetError, match="revoked"):
        supervised(tmp_path, "import os, time; print(os.getpid(), flush=True); time.sleep(50)", until_it_has_spoken)
    assert not os.path.exists(f"/proc/{int((tmp_path / 'log').read_text())}")


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["true"], "busy"), (["/no/such/program"], "busy_command"), (["sh", "-c", "kill -9 $$"], "busy_command")],
)
def test_only_a_plain_no_from_the_busy_command_lets_work_go_on(command, cause):
    assert require_idle(["false"]) is None
    with pytest.raises(FleetError) as raised:
        require_idle(command)
    assert raised.value.cause == cause


def test_text_stays_text_in_a_unit_file():
    assert systemd.command_line(['a "b"', "100%", "$HOME\nExecStart=x"]) == r'"a \"b\"" "100%%" "$$HOME\nExecStart=x"'


def test_apts_simulation_is_read():
    text = (
        "Remv nvidia-tensorrt [6.2+b77]\n"
        "Inst libnvinfer10 [10.3.0.30-1] (10.7.0.23-1 NVIDIA [arm64]) []\n"
        "Inst libnvinfer11:arm64 (11.4.1.5-1 NVIDIA [arm64])\n"
        "Conf libnvinfer11 (11.4.1.5-1 NVIDIA [arm64])\n"
    )
    assert apt.parse_simulation(text) == [
        ("nvidia-tensorrt", "6.2+b77", None),
        ("libnvinfer10", "10.3.0.30-1", "10.7.0.23-1"),
        ("libnvinfer11", None, "11.4.1.5-1"),
    ]


@pytest.mark.parametrize("opened", [".", "store", "store/private"])
def test_a_store_that_others_can_write_to_is_refused(tmp_path, opened):
    store = Store(make_directory(tmp_path / "above") / "store").create()
    os.chmod(tmp_path / "above" / opened, 0o777)
    with pytest.raises(FleetError, match="can be written by others"):
        store.open()


def test_a_directory_of_somebody_elses_releases_is_not_taken_over(tmp_path):
    make_directory(tmp_path / "releases")
    with pytest.raises(FleetError, match="is not an engine store"):
        Store(tmp_path).create()


def test_every_form_of_a_credential_is_hidden():
    urls = ["https://robot:p%40ss-word@host/m.onnx?sig=a%2Fbcd", "https://only-a-token@host/m.onnx"]
    secrets = secrets_of(Model("m", "0", BuildSettings(), url=url, environment={"A": "1"}) for url in urls)
    text = "p%40ss-word p@ss-word sig=a/bcd only-a-token robot 1"
    assert redact(text, secrets) == "******** ******** ******** ******** robot 1"


@pytest.mark.parametrize(("in_a_unit", "libraries"), [(True, "/opt/trt/lib"), (False, "/callers")])
def test_the_survey_loads_the_libraries_that_the_worker_would(tmp_path, monkeypatch, in_a_unit, libraries):
    (tmp_path / "environment").write_text('# LD_PRELOAD=a\r\n export LD_LIBRARY_PATH="/opt/trt/lib" # ours\r\nA=b')
    monkeypatch.setattr(search_paths, "_LOGIN_FILE", tmp_path / "environment")
    monkeypatch.setattr(search_paths, "works_in_a_unit", lambda: in_a_unit)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/callers")
    monkeypatch.setenv("LD_PRELOAD", "")
    found = search_paths.with_search_paths()
    assert (found["LD_LIBRARY_PATH"], "LD_PRELOAD" in found) == (libraries, not in_a_unit)


def ended(*, started=10, left_active, ended):
    times = {"ExecMainStart": started, "ActiveExit": left_active, "ExecMainExit": ended}
    return " ".join(f"{name}TimestampMonotonic={time}" for name, time in times.items())


BY_ITSELF = ended(ended=20, left_active=21)
WHEN_TOLD = ended(left_active=20, ended=21)
NEVER_READY = ended(left_active=5, ended=21)


@pytest.mark.parametrize(
    ("shown", "is_down", "is_stopped", "crashes"),
    [
        ("ActiveState=active Result=success NRestarts=0", False, False, 0),
        ("ActiveState=active Result=success NRestarts=2", False, False, 2),
        ("ActiveState=activating Result=success NRestarts=0", False, False, 0),
        (f"ActiveState=activating Result=signal NRestarts=0 ExecMainStatus=11 {BY_ITSELF}", True, False, 1),
        (f"ActiveState=failed Result=start-limit-hit NRestarts=4 ExecMainStatus=0 {BY_ITSELF}", True, False, 5),
        (f"ActiveState=failed Result=exit-code NRestarts=0 ExecMainStatus=1 {BY_ITSELF}", True, False, 1),
        (f"ActiveState=failed Result=watchdog NRestarts=0 ExecMainStatus=6 {WHEN_TOLD}", True, False, 1),
        (f"ActiveState=failed Result=timeout NRestarts=0 ExecMainStatus=15 {NEVER_READY}", True, False, 1),
        ("ActiveState=failed Result=exit-code NRestarts=0 ExecMainStatus=0", True, False, 1),  # in ExecStartPre
        (f"ActiveState=failed Result=exit-code NRestarts=0 ExecMainStatus=1 {WHEN_TOLD}", False, True, 0),
        (f"ActiveState=failed Result=timeout NRestarts=0 ExecMainStatus=9 {WHEN_TOLD}", False, True, 0),
        (f"ActiveState=failed Result=exit-code NRestarts=0 ExecMainStatus=143 {BY_ITSELF}", False, True, 0),
        ("ActiveState=inactive Result=success NRestarts=0 Type=simple", False, True, 0),
        ("ActiveState=inactive Result=success Type=oneshot RemainAfterExit=yes", False, True, 0),
        ("ActiveState=inactive Result=success Type=oneshot RemainAfterExit=no", False, False, 0),
    ],
    ids=range(15),
)
def test_a_unit_that_somebody_stopped_has_not_crashed(monkeypatch, shown, is_down, is_stopped, crashes):
    monkeypatch.setattr(systemd, "run", lambda argv: Completed(0, shown.replace(" ", "\n")))
    assert systemd.unit("app")[:3] == (is_down, is_stopped, crashes)
