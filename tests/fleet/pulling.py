"""Robots that pull, beside those that are pushed to: the real agent, and a real store in a directory.

Only ssh-keygen is stood in for, since it would take most of the time. tests/unit/pulling has the real one.
"""

import base64
import contextlib
import hashlib
from types import SimpleNamespace

from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import launch
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.pulling import (
    agent,
    enrolling,
    places,
    records,
    reporting,
    tasks,
    units,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.enrolment import StoreAccess
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.snapshot import PullReport
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import open_jobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import signatures
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.releases import Target
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.pulling.device import PullSettings
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.pulling.registry import Registry
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.pulling.stores import RunStores
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.store import RemoteStore
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.zipapp import worker_file
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation

from tests.fleet.real import DirectLink, RealBoard, RealWorld, real_world

EVERY = 300
_WRITE = places.Directory.write


class _Waits(BaseException):
    """The agent waits for its job, and the history goes on meanwhile."""


def _signature(key, namespace, text):
    digest = base64.b64encode(hashlib.sha256(f"{key} {namespace} {text}".encode()).digest()).decode()
    return f"-----BEGIN SSH SIGNATURE-----\n{digest}\n-----END SSH SIGNATURE-----\n"


class PullingBoard(RealBoard):
    def flash(self):
        super().flash()
        self.reports = []  # all that it has written
        self.loses_reports = getattr(self, "loses_reports", False)
        self.is_enrolled = False

    def switch_off(self):
        super().switch_off()
        (self.directory / "polls").unlink(missing_ok=True)

    def poll(self, *, to_the_end=True):
        if not (self.is_on and self.is_enrolled):
            return
        self.world.current = self
        self.world.jobs_end = to_the_end
        with contextlib.suppress(_Waits):
            agent.Agent(self.store).poll(by_hand=False)

    def deliver_again(self, age):
        """The store gets a report that was on its way for long, or that it had before."""
        if self.reports:
            document = self.reports[max(-len(self.reports), -1 - age)]
            _WRITE(places.Directory(self.world.store), f"reports/{self.name}", document)

    def is_as_in(self, document):
        """Whether that report tells how it stands now."""
        if not self.is_enrolled:
            return False
        self.world.current = self
        enrolment, state = records.enrolment_of(self.store).content, records.state_of(self.store).content
        told = PullReport.from_json(signatures.content_of(document))
        return reporting.news_in(told) == reporting.news_in(reporting.report_of(self.store, enrolment, state, None))


class PullingWorld(RealWorld):
    def __init__(self, directory):
        super().__init__(directory)
        self.store = directory / "store"
        self.signing_key = directory / "key"
        self.signing_key.write_text("ssh-ed25519 AAAAoperator")
        self.public_keys = []
        self.access = StoreAccess(EVERY, str(self.store))
        self.agent = b"the worker"  # as the controller has it
        self.pulling = set()  # the hosts that have edgefleet_pull
        self.jobs_end = True

    def new_board(self, name, **hardware):
        return PullingBoard(self, name, **hardware)

    def declaration(self, board, asked):
        declared = super().declaration(board, asked)
        if board.name not in self.pulling:
            return declared
        where = {"edgefleet_store": str(self.store), "edgefleet_signing_key": str(self.signing_key)}
        return declared.replace(edgefleet_pull=self.access, edgefleet_public_keys=self.public_keys, **where)

    def stores(self, run):
        def asked(name):
            target = Target(Operation(run.options.operation), self.declaration(self.boards[name], run.asked(name)))
            return PullSettings(target, run.ledger.run().id, run.recipes, lambda: worker_file(self.agent))

        hosts = {name: asked(name) for name in run.hosts if name in self.pulling}
        return RunStores(hosts, run.checkout.log.directory.parent, self.time)

    def _registry(self, run):
        return Registry(run.log, self.stores(run), run.ledger.run().id, self.now())

    def enter_keys(self, run=None):
        registry = self._registry(run or self.start())
        told = registry.enter_keys()
        registry.publish_keys()
        return told

    def enroll(self, *names, checkout=None):
        boards = [self.boards[name] for name in names if self.boards[name].is_on]
        names = [board.name for board in boards if not (board.is_working or board.is_marked())]
        if not names:
            return
        self.pulling.update(names)
        run = self.start(checkout=checkout, limit=tuple(names))
        self.enter_keys(run)
        answers, code = {}, worker_file(self.agent)
        for board in map(self.boards.get, names):
            declared = self.declaration(board, run.asked(board.name))
            remote = RemoteStore(DirectLink(board), declared.trt_engines_root, 0)
            remote.send({code.name: code}, {})
            given = {"access": declared.edgefleet_pull.to_json(), "options": declared.order.options.to_json()}
            given.update(device=board.name, keys=run.log.read().keys.key_list.to_json(), agent=code.name)
            answers[board.name] = enrolling.EnrolmentAnswer.from_json(
                remote.ask_once("enroll", check_mode=False, **given)
            )
            board.is_enrolled = True
        self._registry(run).register(answers)

    def poll(self, *names):
        for name in names or self.boards:
            self.boards[name].poll()

    def let_jobs_end(self):
        super().let_jobs_end()
        self.poll()

    def let_applications_run(self):
        super().let_applications_run()
        self.poll()

    # What stands in for the device's tools.

    def _write_report(self, place, name, document):
        board = self.current
        board.reports.append(document)
        if not board.loses_reports:
            _WRITE(place, name, document)

    def _let_its_job_end(self, *_):
        board = self.current
        if not self.jobs_end:
            raise _Waits
        board.finish_job()

    def _watch(self, store, job, **_):
        board = self.current
        board.is_working = any(each.number == job.number for each in open_jobs(store)) or board.is_working
        self._let_its_job_end()
        board.await_verdict(job.number)
        return launch.watch(store, job, seen=None, seconds=0, resume=False)

    def _ssh_keygen(self, *arguments, stdin=""):
        path = self.directory / arguments[-1]
        if "-t" in arguments:
            path.write_text(f"ssh-ed25519 AAAA{next(self._serial)}")
        return Completed(0, path.read_text())

    def plug_in(self, patch):
        super().plug_in(patch)
        patch.setattr(signatures, "sign", lambda text, key, space: _signature(key.read_text(), space, text))
        patch.setattr(
            signatures,
            "verifies",
            lambda text, signature, keys, space: signature in (_signature(key, space, text) for key in keys),
        )
        patch.setattr(enrolling, "ssh_keygen", self._ssh_keygen)
        for name in ("require_possible", "stop_polling", "install_steps"):
            patch.setattr(units, name, lambda *_: [])
        patch.setattr(records.Polls, "path", staticmethod(lambda store: store.root.parent / "polls"))
        patch.setattr(agent, "time", SimpleNamespace(time=self.time))
        patch.setattr(agent.Agent, "_has_its_last_report", lambda self, place: True)  # as over HTTP
        patch.setattr(places.Directory, "write", lambda place, *written: self._write_report(place, *written))
        waiting = {"watch": self._watch, "await_worker": self._let_its_job_end}
        patch.setattr(tasks, "launch", SimpleNamespace(**{**vars(launch), **waiting}))


def pulling_world():
    return real_world(PullingWorld)
