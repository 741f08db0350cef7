"""One run of ansible-playbook under ansible-runner."""

from __future__ import annotations

import collections
import contextlib
import os
import queue
import re
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import EVENTS_FILE

from .access import Access
from .events import Event, EventsFile, Message, translate
from .programs import ansible_environment, ansible_program
from .results import UNREACHABLE_HOSTS, AllUnreachable, AnsibleFailed, RunResult
from .tether import Tether

_POLL_SECONDS = 0.2
_SECONDS_TO_STOP = 10
_MESSAGES_KEPT = 20
# Our lookup's own words. Ansible wraps them in lines of our playbook, which are no help to an operator.
_NO_HOST = re.compile(r"No host matched.*")
# ansible-runner sets these over the head of ansible.cfg. The first would turn off the checking of host keys.
_LEFT_TO_THE_PROJECT = ("ANSIBLE_HOST_KEY_CHECKING", "ANSIBLE_RETRY_FILES_ENABLED")


def _configure(
    scratch: str, directory: Path, arguments: Sequence[str], access: Access, environment: Mapping[str, str]
) -> Any:
    from ansible_runner import RunnerConfig  # slow to import, and most subcommands run no playbook

    config = RunnerConfig(
        scratch,
        project_dir=str(directory),
        binary=ansible_program("ansible-playbook"),
        passwords=access.answers(),
        fact_cache_type="",  # anything but jsonfile leaves the project's own cache alone
        quiet=True,
    )
    config.prepare()
    # prepare() drops settings that are not in a file.
    config.pexpect_timeout = _POLL_SECONDS
    config.suppress_output_file = True
    config.command += [*access.playbook_arguments(), *arguments]
    # The run's plan is in Ansible's local_tmp, which Ansible removes only if it ends in good order.
    config.env.update({"ANSIBLE_LOCAL_TEMP": f"{scratch}/local", **ansible_environment(), **environment})
    # ansible-runner would write the -e values and the environment there, with the ledger's key.
    Path(config.artifact_dir, "command").symlink_to(os.devnull)
    for name in set(_LEFT_TO_THE_PROJECT) - set(os.environ):
        config.env.pop(name, None)
    return config


class _Job:
    """Its callbacks run in ansible-runner's thread."""

    def __init__(self, config: Any, handed_over: EventsFile) -> None:
        self.events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self.result: Mapping[str, Any] | None = None
        self.unreachable: list[str] = []
        self._config = config
        self._handed_over = handed_over
        self._pid: int | None = None
        self._kill_at: float | None = None

    def run(self) -> int | None:
        from ansible_runner import Runner

        runner = Runner(self._config, event_handler=self._on_event, cancel_callback=self._on_poll)
        try:
            runner.run()
            self._take_handed_over()
        finally:
            self._pid = None
            self.events.put(None)
        return runner.rc

    def interrupt(self) -> None:
        """As Ctrl-C would. ansible-runner's own way is SIGKILL, which strands Ansible's workers and temporary files."""
        pid = self._pid
        self._kill_at = time.monotonic() + (_SECONDS_TO_STOP if pid else 0)
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGINT)

    def _take_handed_over(self) -> None:
        for event in self._handed_over.read_new():
            self.events.put(event)

    def _on_poll(self) -> bool:
        """Returns whether to kill the run."""
        self._take_handed_over()
        return self._kill_at is not None and time.monotonic() >= self._kill_at

    def _on_event(self, event: Mapping[str, Any]) -> bool:
        if event.get("event") == "playbook_on_start":
            self._pid = event["pid"]
        elif event.get("event") == "playbook_on_stats":
            self.result = event["event_data"]["artifact_data"].get("edgefleet_result")
            self.unreachable = sorted(event["event_data"].get("dark") or ())
        self._take_handed_over()
        for translated in translate(event):
            self.events.put(translated)
        return False  # keep no file of it


def _why(messages: Sequence[Message]) -> str:
    """From the first complaint on: Ansible's errors go on over lines that bear no mark."""
    first = next((index for index, message in enumerate(messages) if message.level == "error"), 0)
    lines = [message.text for message in messages[first:] if not message.text.startswith("PLAY RECAP")]
    return "\n".join(lines) or "ansible-playbook ended with no result. Run it again with -v."


def _follow(job: _Job, on_event: Callable[[Event], object] | None) -> tuple[int | None, list[Message]]:
    """Gives the exit status, and the last messages."""
    messages: collections.deque[Message] = collections.deque(maxlen=_MESSAGES_KEPT)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(job.run)
        try:
            while (event := job.events.get()) is not None:
                if isinstance(event, Message):
                    messages.append(event)
                if on_event:
                    on_event(event)
        except BaseException:
            job.interrupt()
            raise
        return running.result(), list(messages)


def run_playbook(
    directory: Path,
    arguments: Sequence[str],
    access: Access,
    on_event: Callable[[Event], object] | None,
    environment: Mapping[str, str],
    tether: Tether,
) -> RunResult:
    with tempfile.TemporaryDirectory(dir=tether.directory, ignore_cleanup_errors=True) as scratch:
        handed_over = EventsFile(Path(scratch, "events"))
        config = _configure(scratch, directory, arguments, access, {**environment, EVENTS_FILE: str(handed_over.path)})
        with tether.tied(config.command) as command:
            config.command = command
            job = _Job(config, handed_over)
            status, messages = _follow(job, on_event)

    if job.result is not None and status is not None:
        return RunResult.from_artifact(job.result, status)
    if status == 0:
        raise FleetError("No host matched both -l and edgefleet_hosts. Correct one of them.", Cause.INVENTORY)
    why = _why(messages)
    if no_host := _NO_HOST.search(why):
        raise AnsibleFailed(no_host[0], status)
    if status == UNREACHABLE_HOSTS and job.unreachable:  # a mistake of syntax has that status too
        raise AllUnreachable(why, job.unreachable)
    raise AnsibleFailed(why, status)
