"""One service: its processes, from ExecStartPre to ExecStopPost."""

from __future__ import annotations

import itertools
import os
import pwd
import signal
import time

from . import logs, processes, state, unit_files
from .unit_files import Definition

_groups = itertools.count(1_000_001)


def _now() -> int:
    return time.monotonic_ns() // 1000


class Service:
    def __init__(self, definition: Definition, *, collect: bool = False) -> None:
        self.name = definition.name
        self.definition = definition
        self.collect = collect
        self.state = "inactive"
        self.result = "success"
        self.job = False
        self.stopping = False
        self.main_pid = 0
        self.status = 0
        self.starts: list[float] = []  # those that count against its start limit
        self.restarts = 0
        # In microseconds of the monotonic clock, as systemd shows them.
        self.main_started = 0
        self.main_ended = 0
        self.left_active = 0
        self.group = next(_groups)

    @property
    def remains_after_exit(self) -> bool:
        return self.definition.value("RemainAfterExit") in ("yes", "true", "on", "1")

    def log(self, message: str) -> None:
        logs.journal("systemd[1]", f"{self.name}: {message}")

    def enter(self, new_state: str, *, job_done: bool = True) -> None:
        with processes.changed:
            if self.state == "active" and new_state != "active" and not self.stopping:
                self.left_active = _now()
            self.state = new_state
            self.job = self.job and not job_done
            processes.changed.notify_all()

    def _prepare(self) -> None:
        value = self.definition.value
        processes.join_group(self.group)
        for stream, key in ((1, "StandardOutput"), (2, "StandardError")):
            kind, _, path = value(key, value("StandardOutput")).partition(":")
            path = path or (os.devnull if kind == "null" else logs.journal_path())
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), stream)
        os.umask(int(value("UMask", "022"), 8))
        os.nice(max(0, int(value("Nice", "0"))))
        if int(value("OOMScoreAdjust", "0")) > 0:
            state.write("/proc/self/oom_score_adj", value("OOMScoreAdjust"))
        if value("User"):
            user = pwd.getpwnam(value("User"))
            os.initgroups(user.pw_name, user.pw_gid)
            os.setgid(user.pw_gid)
            os.setuid(user.pw_uid)
        os.chdir(value("WorkingDirectory", "/"))

    def _spawn(self, command: list[str]) -> int:
        environment = {"PATH": state.PATH, "LANG": "C.UTF-8", "INVOCATION_ID": f"{self.group:032x}"}
        environment.update(word.partition("=")[::2] for word in self.definition.words("Environment") if "=" in word)
        extra = {"MAINPID": str(self.main_pid)} if self.main_pid else {}
        argv = [command[0].lstrip("-+"), *unit_files.expand(command[1:], {**environment, **extra})]
        return processes.spawn(argv, environment, self._prepare)

    def _note_main(self, pid: int) -> None:
        self.main_pid = pid
        self.main_started = _now()
        self.main_ended = 0
        self.status = 0

    def _finish(self, command: list[str], pid: int, timeout: float | None = None) -> bool:
        status = processes.wait(pid, timeout)
        if status is None:
            self.result = "timeout"
            return False
        if pid == self.main_pid:
            self.status = status
            self.main_ended = _now()
        terminated = status == -signal.SIGTERM and self.definition.value("Type") != "oneshot"
        if status == 0 or terminated or command[0].startswith("-"):
            return True
        self.result = "signal" if status < 0 else "exit-code"
        self.log(f"Process exited, code={'killed' if status < 0 else 'exited'}, status={abs(status)}")
        return False

    def _run_all(self, key: str, timeout: str) -> bool:
        for command in self.definition.commands(key):
            pid = self._spawn(command)
            if key == "ExecStart":
                self._note_main(pid)
            if not self._finish(command, pid, unit_files.seconds(self.definition.value(timeout, "infinity"))):
                return False
        return True

    def _kill(self) -> None:
        mode = self.definition.value("KillMode", "control-group")

        def members(whole_group: bool) -> list[int]:
            return [pid for pid in processes.in_group(self.group) if whole_group or pid == self.main_pid]

        processes.send(members(mode == "control-group"), signal.SIGTERM)
        patience = unit_files.seconds(self.definition.value("TimeoutStopSec", "90")) or float("inf")
        deadline = time.monotonic() + patience
        while members(mode == "control-group") and time.monotonic() < deadline:
            time.sleep(0.02)
        processes.send(members(mode != "process"), signal.SIGKILL)

    def _may_start(self) -> bool:
        """Manual starts count too."""
        now, interval = time.monotonic(), unit_files.seconds(self.definition.value("StartLimitIntervalSec", "10"))
        self.starts = [moment for moment in self.starts if now - moment < (interval or 0)]
        if len(self.starts) >= int(self.definition.value("StartLimitBurst", "5")):
            self.log("Start request repeated too quickly.")
            self.result = "start-limit-hit"
            return False
        self.starts.append(now)
        return True

    def _run_simple(self) -> None:
        command = self.definition.commands("ExecStart")[0]
        while True:
            self._note_main(self._spawn(command))
            self.enter("active")
            succeeded = self._finish(command, self.main_pid)
            restart = self.definition.value("Restart")
            if self.stopping or not (restart == "always" or (restart == "on-failure" and not succeeded)):
                return
            self.enter("activating")
            pause = unit_files.seconds(self.definition.value("RestartSec", "100ms")) or 0
            with processes.changed:
                if processes.changed.wait_for(lambda: self.stopping, pause):
                    return
            self.restarts += 1
            if not self._may_start():
                return
            self.result = "success"

    def run(self) -> None:
        """The whole life of one start. The job is done once the service counts as started, or has ended."""
        self.result = "success"
        for condition in self.definition.settings.get("ConditionPathExists", []):
            if os.path.exists(condition.lstrip("!")) == condition.startswith("!"):
                self.log(f"Skipped because of an unmet condition check (ConditionPathExists={condition}).")
                self.enter("inactive")
                return
        if not self._may_start():
            self.enter("failed")
            return
        self.restarts = 0
        self.main_started = self.main_ended = self.status = 0
        self.log("Starting.")
        self.enter("activating", job_done=False)
        oneshot = self.definition.value("Type") == "oneshot"
        started = self._run_all("ExecStartPre", "TimeoutStartSec")
        if started and oneshot:
            started = self._run_all("ExecStart", "TimeoutStartSec")
        elif started:
            self._run_simple()
        if self.result == "success" and self.remains_after_exit:
            self.main_pid = 0
            with processes.changed:
                if not self.stopping:
                    self.enter("active")
                    processes.changed.wait_for(lambda: self.stopping)
        if started and (oneshot or not self.stopping):
            self._run_all("ExecStop", "TimeoutStopSec")
        self.enter("deactivating", job_done=False)
        self._kill()
        self.main_pid = 0
        self._run_all("ExecStopPost", "TimeoutStopSec")
        self.log("Deactivated successfully." if self.result == "success" else f"Failed with result '{self.result}'.")
        self.enter("inactive" if self.result == "success" else "failed")

    def stop(self) -> None:
        with processes.changed:
            if self.state in ("inactive", "failed") and not self.job:
                return
            first, self.stopping = not self.stopping, True
            running, was_active = self.state == "activating" or self.main_pid, self.state == "active"
            if first and was_active:  # systemd is `deactivating` from here on
                self.left_active = _now()
            processes.changed.notify_all()
        if first and running:
            if was_active:
                self._run_all("ExecStop", "TimeoutStopSec")
            self._kill()
        with processes.changed:
            processes.changed.wait_for(
                lambda: not self.stopping or (self.state in ("inactive", "failed") and not self.job)
            )
