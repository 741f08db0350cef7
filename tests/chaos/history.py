"""One seeded history on a device in this process."""

import collections
import os
import random
import tempfile
import traceback
from pathlib import Path

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Action, Check, PackageUpgrade
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

from tests.chaos.device import ChaosDevice, Cut
from tests.chaos.disk import KILL, LOSES_ALL, LOSES_DATA
from tests.chaos.model import Model, Operator, is_sick

STEPS = 10
_MEMORY = "/dev/shm"
_FOREIGN = b"the application's own"
_CHECKED = {"verify": True, "health_command": ["test"], "health_timeout": 1}
_SERVICE_LISTS = (["stop_services"], ["restart_services"], ["stop_services", "restart_services"])
_RECORDS = (
    "store.json",
    "current",
    "releases/*/*.json",
    "private/*.json*",
    "private/spares/*",
    "private/jobs/*/*.json",
)
# What a step may fail with although nothing happened to the device meanwhile.
_REFUSALS = {
    Action.ROLLBACK: (Cause.NO_PREVIOUS_RELEASE, Cause.INVALID_RELEASE),
    Action.ACTIVATE: (Cause.NOT_STAGED,),
}
_WRITES_OF_A_JOB, _WRITES_OF_A_BOOT = 330, 60


class History:
    def __init__(self, seed, device):
        self.random, self.device, self.log = random.Random(seed), device, []
        self.operator, self.model = Operator(self.random), Model()
        self.options = {**_CHECKED, "self_repair": self.random.random() < 0.5, "max_resets": 100}
        self.options.update(keep_releases=self.random.randint(1, 3))
        self.options.update({name: ["app"] for name in self.random.choice(_SERVICE_LISTS)})
        self.has_releases = self.random.random() < 0.7  # or its orders are those of an operator's own play
        self.is_revoked = False
        self.mishaps, self._tensorrt = collections.Counter(), 0
        self.is_settled = self.engines_fit = self.is_whole = True

    def job(self, declared=None, **options):
        declared, models = declared or self.operator.versions, []
        for name, version in ((name, version) for name, version in declared.items() if version):
            path = f"app/{self.operator.paths[name]}"
            labels = ("labels", f"labels of {version}", f"{path}.txt")
            models.append(
                self.device.model(name, version, [path], version, [labels]).replace(check=Check(finite=False))
            )
        if self.has_releases:
            return self.device.release(*models, **self.options, **options)
        absent = [name for name, version in declared.items() if not version]
        return self.device.job(*models, absent=absent, **self.options, **options)

    def _rollback_job(self):
        """To a kept release, or to a kept version of one model."""
        declared = self.job()
        kept = self.device.survey(declared).releases
        healthy = [release for release in kept if not is_sick(release.versions)]
        if not healthy:
            return declared
        target = self.random.choice(healthy[1:] or healthy)
        name = self.random.choice([None, *sorted(target.models.keys() & healthy[0].models.keys())])
        if name:
            target = Release({**healthy[0].models, name: target.models[name]})
        publishing = self.random.choice([[], declared.models])
        return self.device.going_back(target, **self.options).replace(publishing=publishing)

    # What must be true.

    def check(self):
        device = self.device
        if not self.is_whole:  # the test itself may have removed the link
            return
        self.model.require(live := device.live(), settled=self.is_settled)
        files = {name: (device.store.current / f"{name}.engine").read_bytes() for name in live}
        assert set(files.values()) <= device.proven, "a live engine was never proven"
        labels = {name: (device.store.current / f"{name}.files/labels").read_bytes() for name in live}
        assert labels == {name: f"labels of {version}".encode() for name, version in live.items()}
        copies = {path.name: path.read_bytes() for path in (device.directory / "app").glob("[!.]*")}
        assert _FOREIGN in copies.values(), "the application's own file is lost"
        if self.is_settled:
            assert set(copies.values()) <= {_FOREIGN, *files.values(), *labels.values()}, f"a copy is stale: {copies}"
            for name in live:
                assert {copies.get(path) for path in self.operator.ever_at[name]} & {*files.values()}, (
                    f"{name} has no copy"
                )
            fitting = [each.endswith(f" for {device.version}".encode()) for each in files.values()]
            assert all(fitting) or not self.engines_fit, "the live engines are of another TensorRT"

    def check_application(self):
        assert self.device.serving is not None, "the application stays stopped"
        if self.is_settled:
            assert self.device.serving == self.device.live(), "the application runs other engines than the live ones"

    def converge(self):
        self.log.append("a clean run")
        self.attempt(job := self.job())
        assert self.device.survey(job).work == []
        for name in set(self.operator.present()) & set(self.device.live()):
            copy = self.device.directory / "app" / self.operator.paths[name]
            assert copy.read_bytes() == (self.device.store.current / f"{name}.engine").read_bytes()

    # What happens.

    def _change_of(self, job):
        if job.action == Action.STAGE:
            return lambda world: world
        if job.release:
            return lambda world: world.become(job.release.versions)
        declared = {**{model.name: model.label for model in job.models}, **dict.fromkeys(job.absent)}
        return lambda world: world.switch(declared)

    def _work(self, job):
        """Returns the failure, and whether the device has settled."""
        found = self.device.look(job)
        if found.rejected:
            return found.unresolved_failure, False
        if found.blockers or not (found.work or job.upgrade):
            failure = next(iter(found.blockers), None)
            return failure, not failure and job.action != Action.ROLLBACK
        self.is_settled = False
        outcome = self.device.carry_out(job)
        assert outcome or self.device.is_full, "the worker left no result"
        self.is_whole |= not self.device.is_full
        return outcome.failure if outcome else FleetError("no result"), not self.device.is_full

    def attempt(self, job):
        model, change, before = self.model, self._change_of(job), set(self.model.worlds)
        model.perhaps(change)
        try:
            failure, settles = self._work(job)
        except OSError:
            assert self.device.is_full
            failure, settles = FleetError("full"), False
        self.is_settled |= settles
        self.log.append(f"  {failure and failure.cause}: {self.device.live()}")
        is_sick_job = is_sick({model.name: model.label for model in job.models})
        if not self.device.is_full and not (is_sick_job and not failure):
            expected = [*_REFUSALS.get(job.action, ()), *[Cause.HEALTH, Cause.REJECTED] * is_sick_job]
            expected += [Cause.REPLACED] * self.is_revoked
            expected += [Cause.BUILDER_ERROR] * self.device.builds_fail
            assert not failure or failure.cause in expected, f"{failure.cause}: {failure}"
            model.worlds = before
            if not failure:
                model.surely(change)
                self.engines_fit |= job.action in (Action.BUILD, Action.ACTIVATE)
        self.check()
        self.check_application()

    def reboot(self):
        while True:
            if self.random.random() < 0.25:
                self._expect_cut(self.random.randrange(_WRITES_OF_A_BOOT))
            self.is_settled = False
            self.check()
            try:
                self.device.start_up()
                break
            except Cut:
                self.device.come_back()
        self.device.expect(None, 0)
        self.is_settled, self.is_whole = True, self.is_whole or bool(self.device.unit)
        self.log.append(f"  booted: {self.device.live()}")
        self.check()

    def _note(self, mishap, detail=""):
        self.mishaps[mishap] += 1
        self.log.append(f"  {mishap} {detail}")

    def _expect_cut(self, writes):
        kept = self.random.choice([LOSES_DATA, LOSES_ALL])
        self.device.expect(lambda: (self._note("power cut", (writes, kept)), self.device.cut(kept)), writes)

    def endure(self, job):
        """Run the job, most often with a mishap at some write."""
        device, writes, later = self.device, self.random.randrange(_WRITES_OF_A_JOB), []

        def second_controller():
            if not device.is_between_requests():
                return False
            self._note("second controller", writes)
            other = self._rollback_job() if self.random.random() < 0.3 else (self.operator.change(), self.job())[1]
            device.look(other)
            assert device.offer(other) is None or other.digest() == job.digest()
            later.append(other)
            return True

        def revocation():
            if not device.is_between_requests():
                return False
            self._note("revocation", writes)
            self.is_revoked = True
            device.revoke()
            return True

        mishap = self.random.choice(["cut", "cut", "cut", "kill", "full", "second", "revoke", None])
        if mishap == "cut":
            self._expect_cut(writes)
        elif mishap:
            kinds = {
                "kill": lambda: (self._note("kill", writes), device.cut(KILL)),
                "full": lambda: (self._note("full disk", writes), setattr(device, "is_full", True)),
                "second": second_controller,
                "revoke": revocation,
            }
            device.expect(kinds[mishap], writes)
        try:
            self.attempt(job)
            if mishap == "cut":  # if it has not come yet, it comes now: what was reported must last
                self._expect_cut(0)
                device.tick("idle")
        except Cut:
            device.come_back()
            if mishap == "cut":
                self.reboot()
            else:
                device.run_worker("stopped")
                self.check()
            self.check_application()
        device.expect(None, 0)
        device.is_full = device.builds_fail = self.is_revoked = False
        for other in later:
            self.attempt(other)

    def _next_tensorrt(self):
        self._tensorrt += 1
        return f"10.3.{self._tensorrt}.1"

    def edit(self):
        self.log.append(f"  {self.operator.edit()}: {self.operator.versions}")
        self.endure(self.job())

    def stage(self):
        self.log.append(f"  {self.operator.edit()}: {self.operator.versions}")
        self.endure(self.job(action="stage"))
        if self.random.random() < 0.7:
            self.log.append("activate")
            self.endure(self.job(action="activate"))

    def roll_back(self):
        job = self._rollback_job()
        self.log.append(f"  {job.release and job.release.versions}")
        self.endure(job)

    def retry(self):
        self.endure(self.job(retry=True))

    def fail_health(self):
        self.endure(self.job(self.operator.with_a_sick_one()))

    def upgrade(self):
        self.device.builds_fail = self.random.random() < 0.3
        self.endure(self.job().replace(upgrade=PackageUpgrade(self._next_tensorrt(), True, 0)))

    def upgrade_by_hand(self):
        if not self.is_settled:  # nobody runs apt in the middle of our own upgrade
            self.converge()
        self.device.version, self.engines_fit = self._next_tensorrt(), False
        self.reboot()

    def damage(self):
        if not self.is_whole or not self.device.store.submit_lock.exists():
            return
        path = self.random.choice(sorted(path for each in _RECORDS for path in self.device.store.root.glob(each)))
        content = None if path.is_symlink() else self.random.choice([None, b"", b"\0" * 9, path.read_bytes()[:20]])
        self._note("damaged record", (str(path.relative_to(self.device.store.root)), content))
        image = ((each, content if each == path else was) for each, was in self.device.disk.image(KILL))
        self.device.disk.restore([(each, now) for each, now in image if each != path or content is not None])
        self.is_whole = self.is_settled = False
        self.edit()

    def live(self):
        self.operator.declare()
        foreign = self.device.directory / "app" / self.operator.paths[self.operator.present()[0]]
        self.device.disk.restore([(foreign.parent, None), (foreign, _FOREIGN)])
        steps = [self.edit] * 3 + [self.roll_back] * 2 + [self.stage, self.retry, self.fail_health, self.damage]
        for step in [self.edit, *self.random.choices([*steps, self.upgrade, self.upgrade_by_hand], k=STEPS - 1)]:
            self.log.append(step.__name__)
            step()
            if self.random.random() < 0.3:
                self.converge()
            self.device.disk.let_go()
        self.converge()


def run_history(seed, without=None):
    """Returns what went wrong, if anything, the count of each mishap, and the calls that could be left out."""
    with (
        tempfile.TemporaryDirectory(dir=_MEMORY if os.path.isdir(_MEMORY) else None) as directory,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        Path(directory, "disk").mkdir(0o755)
        device = ChaosDevice(Path(directory, "disk"), monkeypatch, without)
        history, wrong = History(seed, device), None
        try:
            history.live()
        except Exception as error:
            wrong = "\n".join([f"History {seed}:", *history.log, "".join(traceback.format_exception(error)[-4:])])
        device.disk.close()
    return wrong, history.mishaps, device.sites
