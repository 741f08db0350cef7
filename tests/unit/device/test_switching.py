"""The application runs the engines that are live, and a busy one is left alone."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Stopped
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import switching
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.settling import settle


@pytest.fixture
def ordered(device, application):
    """With a1 kept, a2 live and a3 staged: the order of an action that builds nothing."""
    for content, action in (("a1", "build"), ("a2", "build"), ("a3", "stage")):
        device.run(device.release(device.model("a", content), action=action))
    application.runs = device.live()

    def order(action, **options):
        if action == "rollback":
            return device.going_back(device.rollback().release, **options)
        return device.release(device.model("a", "a3"), action=action, **options)

    return order


@pytest.mark.parametrize(("listed", "calls"), [("stop_services", ["stop", "start"]), ("restart_services", ["restart"])])
@pytest.mark.parametrize(("action", "live"), [("activate", "a3"), ("build", "a3"), ("rollback", "a1")])
def test_a_switch_with_no_build_reaches_the_application(device, application, ordered, action, live, listed, calls):
    assert device.run(ordered(action, **{listed: ["app"]})).failure is None
    assert (application.runs, application.calls) == ({"a": live}, calls)


@pytest.mark.parametrize("action", ["activate", "rollback"])
def test_a_switch_starts_no_service_that_was_not_running(device, application, ordered, action):
    application.runs = None
    assert (device.run(ordered(action, stop_services=["app"])).failure, application.calls) == (None, [])


@pytest.mark.parametrize("action", ["activate", "build", "rollback"])
def test_a_busy_device_is_not_switched(device, application, ordered, action):
    failure = device.run(ordered(action, busy_command=["true"], stop_services=["app"])).failure
    assert (failure.cause, device.live(), application.calls) == ("busy", {"a": "a2"}, [])


def test_a_device_that_became_busy_during_the_build_switches_later_with_no_second_build(device):
    device.run(device.release(device.model("a", "a1")))
    busy = device.directory / "busy"
    order = device.release(device.model("a", "a2"), busy_command=["test", "-e", str(busy)])
    device.on_build = lambda argv: busy.touch()
    assert (device.run(order).failure.cause, device.live()) == ("busy", {"a": "a1"})
    busy.unlink()
    assert (device.run(order).failure, device.live(), device.builds) == (None, {"a": "a2"}, ["a", "a"])


@pytest.mark.parametrize("listed", ["stop_services", "restart_services"])
@pytest.mark.parametrize(
    ("action", "step", "live"),
    [("activate", "_require_health", "a2"), ("rollback", "end_switch", "a1"), ("rollback", "_start_application", "a1")],
)
def test_after_a_switch_that_was_cut_short_the_application_runs_what_is_live(
    device, application, ordered, monkeypatch, action, step, live, listed
):
    real = getattr(switching, step)

    def cut(context, **how):
        if step != "end_switch" or context.state.pending.switch:
            raise Stopped
        real(context, **how)

    with monkeypatch.context() as cutting, pytest.raises(Stopped):
        cutting.setattr(switching, step, cut)
        device.run(ordered(action, **{listed: ["app"]}))
    application.control("start", ["app"])  # as the job's unit does when it ends
    assert settle(Context(device.store, device.job())) == []
    assert (device.live(), application.runs) == ({"a": live}, {"a": live})


def test_a_health_command_that_is_not_there_is_refused_before_anything_is_built(device):
    device.run(device.job(device.model("a", "a1")))
    job = device.job(device.model("a", "a2"), health_command=["no-such-curl", "-f"])

    assert [blocker.cause for blocker in device.survey(job).blockers] == ["health_command"]
    assert device.run(job).failure.cause == "health_command"
    assert (device.live(), device.builds) == ({"a": "a1"}, ["a"])
    assert device.run(device.job(*job.models, health_command=["true"])).failure is None


def test_a_health_command_may_come_with_the_release(device):
    model = device.model("a", "a1", files=[("well.sh", "#!/bin/sh", "well.sh")])
    assert device.survey(device.job(model, health_command=[str(device.directory / "well.sh")])).blockers == []
