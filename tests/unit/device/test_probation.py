"""The device watches its application by itself."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import health, watcher
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.health import Condition, Health
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.tally import Tally
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import main, probation, trial
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.clock import set_clock
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.contents import StoreContents
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.probation import verdict_is_near
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import locked
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.process import Completed
from hypothesis import given, settings
from hypothesis import strategies as st

OPTIONS = {"restart_services": ["app"], "health_command": ["true"], "health_timeout": 1, "probation": 100}


class Robot:
    def __init__(self, device, application):
        self.device = device
        self.application = application
        self.fails_on = set()
        self.unit = systemd.Unit()

    def answer(self, command, timeout):
        return Completed(1, "no frames") if self.device.live().get("a") in self.fails_on else Completed(0, "")

    def order(self, content, **options):
        return self.device.release(self.device.model("a", content, ["a.plan"]), **{**OPTIONS, **options})

    def ship(self, content, **options):
        return self.device.run(self.order(content, **options))

    def live_for(self, *pauses):
        terms = StoreContents(self.device.store).open_probation
        probation.watch(self.device.store, terms.probation.job, pauses)

    def report(self, content="a2", **options):
        return self.device.survey(self.order(content, **options))


@pytest.fixture
def robot(device, application, monkeypatch):
    """With a1 live and proven."""
    robot = Robot(device, application)
    monkeypatch.setattr(health, "run", robot.answer)
    monkeypatch.setattr(systemd, "unit", lambda name: robot.unit)
    robot.ship("a1", probation=0)
    return robot


def test_it_passes_once_the_application_has_run_for_the_whole_time(robot):
    robot.ship("a2")
    robot.live_for(0, 60)
    assert (robot.report().probation.served, robot.report().probation.seconds) == (60, 100)
    robot.live_for(0, 40)
    assert (robot.report().probation, robot.device.live()) == (None, {"a": "a2"})


@pytest.mark.parametrize("keep_releases", [1, 2])
def test_it_goes_back_by_itself_and_says_why(robot, keep_releases):
    robot.ship("a2", keep_releases=keep_releases)
    robot.fails_on.add("a2")
    robot.live_for(0, 1)
    assert robot.device.live() == {"a": "a2"}
    robot.live_for(1)

    assert (robot.device.live(), robot.device.copy("a.plan"), robot.application.runs) == (
        {"a": "a1"},
        "a1",
        {"a": "a1"},
    )
    report = robot.report()
    assert (
        "failed for more than 1 s" in report.last_failure.message and "no frames" in report.unresolved_failure.message
    )
    assert (report.history[-1].reason, len(report.releases)) == ("health", 1)


def test_one_crash_begins_it_anew_and_three_end_it(robot):
    robot.ship("a2")
    robot.live_for(0, 90)
    for crashes in (1, 2):
        robot.unit = systemd.Unit(crashes=crashes)
        robot.live_for(5, 5)
        assert robot.report().probation.served == 5
    robot.device.boot = "boot-2"  # systemd counts from zero again
    robot.unit = systemd.Unit(crashes=1)
    robot.live_for(5)
    assert robot.device.live() == {"a": "a1"}
    assert "kept crashing" in robot.report().probation.failure.message


def test_time_with_the_application_stopped_counts_neither_way(robot):
    job = robot.ship("a2").survey.probation.job
    assert verdict_is_near(robot.device.store, job)
    robot.unit = systemd.Unit(is_stopped=True)
    robot.fails_on.add("a2")
    robot.live_for(0, 1000, 1000)
    report = robot.report()
    assert (report.probation.served, report.probation.failure, report.is_unhealthy) == (0, None, False)
    assert not verdict_is_near(robot.device.store, job)


def test_nor_does_time_beside_a_job(robot):
    robot.ship("a2")
    robot.fails_on.add("a2")
    with locked(robot.device.store.worker_lock):
        robot.live_for(0, 1000, 1000)
    assert (robot.device.live(), robot.report().probation.failure) == ({"a": "a2"}, None)


def test_a_boot_takes_it_up_and_gives_the_application_its_time_to_start(robot, monkeypatch):
    robot.ship("a2")
    robot.fails_on.add("a2")
    robot.live_for(0, 1)
    robot.device.boot = "boot-2"
    started = []
    monkeypatch.setattr(watcher, "start", lambda store, job: started.append(job))
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    main.main(["boot", str(robot.device.store.root)])
    robot.live_for(0, 1)
    assert (started, robot.device.live()) == ([robot.report().probation.job], {"a": "a2"})


def test_a_busy_robot_goes_back_once_it_is_free_even_if_it_has_recovered(robot):
    busy = robot.device.directory / "busy"
    robot.ship("a2", busy_command=["test", "-e", str(busy)])
    busy.touch()
    robot.fails_on.add("a2")
    robot.live_for(0, 5)
    robot.fails_on.clear()
    robot.live_for(0, 1000, 1000)
    assert (robot.device.live(), robot.report().probation.failure.cause) == ({"a": "a2"}, "health")
    busy.unlink()
    robot.live_for(0)
    assert robot.device.live() == {"a": "a1"}


def test_with_no_earlier_engines_that_load_it_keeps_these_and_may_yet_pass(robot):
    robot.device.version = "10.7.0.23"
    robot.ship("a2")
    robot.fails_on.add("a2")
    robot.live_for(0, 5)
    assert "these stay live" in robot.report().open_probation.failure.message
    robot.fails_on.clear()
    robot.live_for(0, 100)
    assert (robot.device.live(), robot.report().probation) == ({"a": "a2"}, None)


def test_it_goes_back_past_a_release_that_never_passed(robot):
    robot.ship("a2")
    robot.ship("a3")
    robot.fails_on.add("a3")
    robot.live_for(0, 5)
    assert robot.device.live() == {"a": "a1"}


def test_a_second_bad_release_does_not_cost_the_way_back(robot):
    robot.ship("a2")
    robot.fails_on.update({"a2", "a3"})
    assert robot.ship("a3").failure.cause == "unhealthy"
    robot.live_for(0, 5)
    assert robot.device.live() == {"a": "a1"}


def test_a_later_run_may_shorten_it_or_end_it_but_not_by_leaving_it_unset(robot):
    robot.ship("a2")
    assert robot.report(probation=None).work == []
    assert robot.ship("a2", probation=50).survey.probation.seconds == 50
    assert robot.ship("a2", probation=0).survey.probation is None


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({}, 10), ({"restart_services": [], "stop_services": ["app"]}, 10), ({"restart_services": []}, None)],
)
def test_unset_it_is_ten_seconds_where_units_are_restarted(robot, options, seconds):
    found = robot.ship("a2", probation=None, **options).survey.probation
    assert (found and found.seconds) == seconds


def test_a_new_health_command_that_fails_excuses_nothing_until_a_canary_has_passed_it(robot):
    robot.fails_on.update({"a1", "a2", "a3"})
    assert robot.ship("a2", health_command=["env"]).failure.cause == "health"
    assert robot.device.run(robot.order("a3", health_command=["env"]).replace(is_proven=True)).failure is None
    assert robot.report("a3").health.was_unhealthy


def test_a_unit_that_was_parked_at_the_switch_hides_no_failure(robot, monkeypatch):
    monkeypatch.setattr(systemd, "is_running", lambda name: name == "app")
    monkeypatch.setattr(systemd, "unit", lambda name: systemd.Unit(is_stopped=name == "desktop"))
    robot.ship("a2", stop_services=["desktop"], probation=0)
    robot.fails_on.add("a2")
    assert robot.report(stop_services=["desktop"]).is_unhealthy


def test_the_metrics_follow_the_application(robot):
    path = robot.device.directory / "engines.prom"
    robot.ship("a2", metrics_file=str(path))
    assert 'status="probation"' in path.read_text()
    robot.live_for(0, 100)
    assert 'status="current"' in path.read_text()


def test_pauses_add_up_to_the_time_that_has_passed(monkeypatch):
    clock = [5.0]
    monkeypatch.setattr(sensors, "uptime", lambda: clock[0])
    monkeypatch.setattr(trial.time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    pauses = trial.pauses(3600)
    assert [next(pauses) for _ in range(3)] == [0, 10, 10]


LOOKS = st.lists(st.tuples(st.sampled_from(Condition), st.integers(0, 20)), max_size=30)


@settings(derandomize=True, max_examples=200)
@given(LOOKS)
def test_only_time_with_the_application_running_is_served(looks):
    tally = Tally(1)
    for condition, seconds in looks:
        tally = tally.after(Health(condition), seconds)
    assert tally.served <= sum(seconds for condition, seconds in looks if condition == Condition.RUNNING)
    assert tally.failure(0) is None or looks[-1][0] == looks[-2][0] == Condition.FAILING


# Its window.


def test_a_device_that_does_not_know_the_time_does_not_switch(robot):
    set_clock(robot.device.store, 1000)
    robot.device.boot = "boot-2"
    outcome = robot.device.run(robot.order("a2").replace(window_closes=5000))
    assert (outcome.failure.cause, outcome.survey.staged, robot.device.live()) == ("window", True, {"a": "a1"})

    set_clock(robot.device.store, 1000)
    assert robot.device.run(robot.order("a2").replace(window_closes=5000)).failure is None
    assert robot.device.builds == ["a", "a"]


def test_outside_it_no_service_is_stopped(robot):
    robot.application.calls.clear()
    outcome = robot.device.run(robot.order("a2", stop_services=["app"]).replace(window_closes=0))
    assert (outcome.failure.cause, robot.application.calls, robot.device.builds) == ("window", [], ["a"])


def test_services_come_back_when_it_closes_between_two_builds(robot):
    device = robot.device
    set_clock(device.store, 1000)
    device.on_build = lambda argv: set_clock(device.store, 6000)
    order = device.release(device.model("a", "a2"), device.model("b", "b1"), stop_services=["app"])
    assert device.run(order.replace(window_closes=5000)).failure.cause == "window"
    assert (device.builds, robot.application.runs) == (["a", "a"], {"a": "a1"})
