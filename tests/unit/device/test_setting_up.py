"""What an order does before its engines. The board's tools are played: nothing here reaches the machine."""

from types import SimpleNamespace

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import jetpack
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import clocks, power
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.trtexec import TrtexecBuilder
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import (
    PackageInstall,
    PackageUpgrade,
    Power,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import PowerMode
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError, Stopped
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import reconcile, setting_up, settling
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.base import Step
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import write_json

SLOW, FAST = PowerMode(0, "15W"), PowerMode(2, "MAXN_SUPER")
INSTALL = PackageInstall("10.3", hold=True, lock_timeout=0)


class Board:
    def __init__(self, device):
        self._device, self.done = device, []
        self.mode, self.l4t, self.has_clocks_unit = SLOW, "36.4.3", False
        self.needs_reboot, self.goes_down, self.takes_mode, self.apt_is_broken = False, True, True, False
        self.is_staged = False

    def pending_steps(self, **options):
        return [] if "base" in self.done else [Step("add a user", lambda: self.done.append("base"))]

    def install(self, spec, hold, check_mode):
        self.done.append("packages")

    def prefetch(self, wanted):
        if self.apt_is_broken:
            raise FleetError("no network", "apt")
        self.done.append("fetch")
        self.is_staged = True

    def require_prefetched(self, version):
        if not self.is_staged:
            raise FleetError("not staged", "apt")

    def note_marks(self):
        return []

    def apply(self, hold):
        self.done.append("upgrade")
        self._device.version = "10.7.0.23"

    def finish(self):
        self.is_staged = False

    def switch_mode(self, mode):
        if self.needs_reboot:
            raise FleetError("It needs a reboot.", "reboot_required")
        self.done.append("power")
        self.mode = mode

    def reboot_into(self, mode):
        self.done.append("reboot")
        if self.goes_down:
            self._device.boot += "+"
            self.mode = mode if self.takes_mode else self.mode
            raise Stopped

    def run_checked(self, argv):
        assert argv == ["systemctl", "reboot"]
        self.reboot_into(self.mode)


@pytest.fixture
def board(device, monkeypatch):
    board = Board(device)
    device.on_build = lambda argv: board.done.append("build")
    for owner, name, played in (
        (setting_up, "pending_steps", board.pending_steps),
        (setting_up, "Packaging", lambda *_: board),
        (setting_up, "installed_packages", dict),
        (setting_up, "read_l4t", lambda packages: board.l4t),
        (setting_up, "run_checked", board.run_checked),
        (setting_up, "time", SimpleNamespace(sleep=lambda seconds: None)),
        (reconcile, "Packaging", lambda *_: board),
        (reconcile, "Upgrade", lambda *_: board),
        (settling, "Upgrade", lambda *_: board),
        (TrtexecBuilder, "require_working", lambda builder: None),
        (jetpack, "needs_reboot", lambda store: board.needs_reboot),
        (power, "read_modes", lambda: [SLOW, FAST]),
        (power, "read_mode", lambda: board.mode),
        (power, "switch_mode", board.switch_mode),
        (power, "reboot_into", board.reboot_into),
        (clocks, "has_unit", lambda: board.has_clocks_unit),
        (clocks, "arrange", lambda wanted: board.done.append("lock" if wanted.locked else "unlock")),
    ):
        monkeypatch.setattr(owner, name, played)
    return board


@pytest.fixture
def order(device):
    def make(*, busy=False, stop_services=(), **parts):
        options = {"busy_command": ["true"] if busy else [], "stop_services": list(stop_services)}
        return device.release(device.model("a", "a1"), **options).replace(**parts)

    return make


def fast(*, allow_reboot=False, locks_clocks=None):
    return Power(["25W", "MAXN_SUPER"], locks_clocks, allow_reboot, reboot_timeout=1)


def across_a_reboot(device, order):
    files = device.submit(order)
    with pytest.raises(Stopped):
        device.work(order, files)
    assert not files.is_finished()
    return device.work(order, files)


def test_base_packages_and_power_come_before_the_engines(device, board, order):
    result = device.run(order(base={"swap_mib": 0}, install=INSTALL, power=fast(locks_clocks=True)))
    assert (result.failure, board.done) == (None, ["base", "packages", "power", "lock", "build"])


def test_what_is_set_up_already_is_left_alone_even_on_a_busy_device(device, board, order):
    parts = {"base": {"swap_mib": 0}, "power": fast()}
    device.run(order(**parts))
    assert (device.run(order(busy=True, **parts)).failure, board.done) == (None, ["base", "power", "build"])


@pytest.mark.parametrize("part", [{"base": {"swap_mib": 0}}, {"install": INSTALL}, {"power": fast()}])
def test_a_busy_device_is_not_set_up(device, board, order, part):
    assert (device.run(order(busy=True, **part)).failure.cause, board.done) == ("busy", [])


def test_a_revocation_ends_it_between_two_steps(board, controller, order):
    board.install = lambda *_, **__: controller.revoke()
    assert (controller.run(order(install=INSTALL, power=fast())).failure.cause, board.done) == ("replaced", [])


def test_nothing_is_built_with_another_tensorrt_than_was_to_be_installed(device, board, order):
    failure = device.run(order(install=INSTALL.replace(version="10.7"))).failure
    assert (failure.cause, board.done) == ("tensorrt_version", ["packages"])


@pytest.mark.parametrize(
    ("locks", "has_unit", "done"), [(None, True, []), (False, False, []), (False, True, ["unlock"])]
)
def test_only_clocks_that_we_locked_are_released_and_only_if_that_is_declared(device, board, locks, has_unit, done):
    board.has_clocks_unit = has_unit
    assert device.run(device.job().replace(power=Power([], locks, False, 1))).failure is None
    assert board.done == done


@pytest.mark.parametrize("parts", [{"power": fast()}, {"jetpack": "36.4.3", "power": fast()}, {"jetpack": "36.4.3"}])
def test_no_reboot_without_leave(device, board, order, parts):
    board.needs_reboot = True
    assert (device.run(order(**parts)).failure.cause, board.done) == ("reboot_required", [])


def test_leave_to_reboot_is_not_used_where_none_is_needed(device, board, order):
    assert device.run(order(jetpack="36.4.3", power=fast(allow_reboot=True))).failure is None
    assert board.done == ["power", "build"]


def test_the_job_goes_on_after_a_reboot_into_its_mode(device, board, order):
    board.needs_reboot = True
    assert across_a_reboot(device, order(power=fast(allow_reboot=True))).failure is None
    assert board.done == ["reboot", "build"]


def test_a_board_that_comes_back_in_its_old_mode_is_not_rebooted_again(device, board, order):
    board.needs_reboot, board.takes_mode = True, False
    assert across_a_reboot(device, order(power=fast(allow_reboot=True))).failure.cause == "power_mode"
    assert board.done == ["reboot"]


def test_a_board_that_does_not_go_down_fails(device, board, order):
    board.needs_reboot, board.goes_down = True, False
    assert "agreed to reboot, but did not" in device.run(order(power=fast(allow_reboot=True))).failure.message
    assert board.done == ["reboot"]


def test_jetpack_reboots_once_and_then_starts_the_services_that_ran_before_it(device, board, application, order):
    write_json(device.store.create().jetpack, {"services": ["app"]})
    board.needs_reboot, application.runs = True, None
    result = across_a_reboot(device, order(jetpack="36.4.3", power=Power([], None, True, 1), stop_services=["app"]))
    assert (result.failure, result.survey.jetpack_unfinished, board.done) == (None, False, ["reboot", "build"])
    assert (application.runs, result.survey.history[-1].reason) == ({"a": "a1"}, "upgrade")


def test_a_busy_device_is_not_rebooted(device, board, order):
    board.needs_reboot = True
    assert device.run(order(busy=True, jetpack="36.4.3", power=fast(allow_reboot=True))).failure.cause == "busy"
    assert board.done == []


def test_an_upgrade_of_jetpack_that_fell_short_stays_unfinished(device, board, order):
    write_json(device.store.create().jetpack, {})
    result = device.run(order(jetpack="36.5.0", power=fast()))
    assert (result.failure.cause, result.survey.jetpack_unfinished, board.done) == ("jetpack", True, [])


@pytest.mark.parametrize("goes_back", [False, True])
def test_an_upgrade_fetches_its_own_packages_and_stays_with_its_engines(device, board, order, goes_back):
    device.run(order())
    result = device.run(order(upgrade=PackageUpgrade("10.7.0.23-1", True, 0), goes_back=goes_back))
    assert (result.failure, board.done) == (None, ["build", "fetch", "upgrade", "build"])
    assert (result.survey.releases[0].tensorrt, result.survey.work) == ("10.7.0.23", [])


def test_packages_that_cannot_be_fetched_stop_no_service(device, board, application, order):
    board.apt_is_broken = True
    failure = device.run(order(upgrade=PackageUpgrade("10.7.0.23-1", True, 0), stop_services=["app"])).failure
    assert (failure.cause, application.calls) == ("apt", [])
