"""Which orders a device takes, how one is revoked, and what the device remembers of the fleet."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Receipt
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import preflight, switching
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import JobFiles, all_jobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import locked


@pytest.fixture
def order(device):
    return lambda content, **options: device.release(device.model("a", content), **options)


def look(device):
    return device.survey(device.job())


def log(add=(), drop=(), seen=()):
    entries = {name: {"name": name} for name in add}
    return {"add": entries, "drop": list(drop), "seen": list(seen), "alarming": ["began", "rejected"]}


def test_the_receipt_tells_of_the_last_order_and_how_its_job_ended(device, controller, order):
    first = controller.next(order("a1")).replace(rollout="rollout-1", wave="wave-1")
    job = controller.send(first)
    assert (look(device).receipt, look(device).receipt_outcome) == (Receipt.of(first, job), None)
    controller.work(job)
    assert look(device).receipt_outcome.failure is None
    controller.run(order("a2", busy_command=["true"]))
    assert (look(device).receipt.number, look(device).receipt_outcome.failure.cause) == (2, "busy")


@pytest.mark.parametrize("has_ended", [False, True])
def test_of_two_orders_that_replace_the_same_one_the_later_is_refused(device, controller, order, has_ended):
    controller.run(order("a1"))
    ours, theirs = controller.next(order("a2")), controller.next(order("a3"))
    job = controller.send(theirs)
    if has_ended:
        controller.work(job)
    with pytest.raises(FleetError, match="Another run has given this device an order") as refused:
        controller.send(ours)
    assert refused.value.cause == "changed_meanwhile"
    assert (look(device).receipt, len(all_jobs(device.store))) == (Receipt.of(theirs, job), 2)
    assert JobFiles(device.store, job).is_finished() == has_ended


def test_a_rollback_does_not_undo_a_release_that_its_operator_never_saw(device, controller, order):
    for content in ("a1", "a2"):
        controller.run(order(content, keep_releases=3))
    planned = controller.next(device.rollback())
    controller.run(order("a3", keep_releases=3))
    with pytest.raises(FleetError, match="this one was refused"):
        controller.send(planned)


def test_the_same_order_joins_its_job_and_another_waits_while_that_runs(device, controller, order):
    first = controller.next(order("a1"))
    job = controller.send(first)
    assert controller.send(first.replace(run="another")) == job
    with locked(device.store.worker_lock):
        assert (controller.send(first), controller.send(controller.next(order("a2")))) == (job, None)
    assert look(device).receipt == Receipt.of(first, job)


def test_a_late_copy_of_an_old_order_does_not_let_its_successor_in_again(device, controller, order):
    sent = []
    for content in ("a1", "a2", "a1"):
        sent.append(controller.next(order(content)))
        controller.work(controller.send(sent[-1]))
    controller.send(sent[0])
    with pytest.raises(FleetError, match="this one was refused"):
        controller.send(sent[1])


def test_a_damaged_receipt_still_refuses(device, controller, order):
    controller.run(order("a1"))
    device.store.receipt.write_text("")
    with pytest.raises(FleetError, match="this one was refused"):
        controller.send(order("a2"))


def test_a_job_that_left_no_result_is_not_reported_as_a_success(device, controller, order):
    JobFiles(device.store, controller.send(order("a1"))).request.unlink()
    assert look(device).receipt_outcome is None


@pytest.mark.parametrize("action", ["build", "stage", "rollback"])
def test_a_job_that_is_revoked_before_it_starts_does_nothing(device, controller, order, action):
    for content in ("a1", "a2"):
        controller.run(order(content))
    job = controller.send(controller.next(device.rollback() if action == "rollback" else order("a3", action=action)))
    controller.revoke()
    assert (controller.work(job).failure.cause, device.live(), device.builds) == ("replaced", {"a": "a2"}, ["a", "a"])


def test_a_revoked_job_that_no_worker_runs_has_ended(device, controller, order):
    controller.send(controller.next(order("a1")))
    controller.revoke()
    assert look(device).receipt_outcome.failure.cause == "replaced"


@pytest.mark.parametrize("action", ["build", "stage"])
@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_job_that_is_revoked_during_a_build_builds_and_switches_no_more(
    device, controller, application, order, names, action
):
    controller.run(order("a1"))
    device.on_build = lambda argv: controller.revoke()
    models = [device.model(name, f"{name}2") for name in names]
    result = controller.run(device.release(*models, action=action, stop_services=["app"]))
    assert (result.failure.cause, result.survey.staged, device.builds) == ("replaced", False, ["a", "a"])
    assert (device.live(), application.runs) == ({"a": "a1"}, {"a": "a1"})


def test_a_builder_that_a_revocation_ended_is_no_failure_of_the_release(device, controller, order):
    def revoked(argv):
        controller.revoke()
        raise FleetError("as the supervisor does", "replaced")

    device.on_build = revoked
    assert controller.run(order("a1")).failure.cause == "replaced"
    device.on_build = lambda argv: None
    result = controller.run(order("a1"))
    assert (result.failure, result.degraded, result.survey.resets, device.live()) == (None, [], 0, {"a": "a1"})


def test_a_job_that_is_revoked_while_the_board_cools_stops_no_service(controller, application, order, monkeypatch):
    monkeypatch.setattr(preflight, "cool_down", lambda *_: controller.revoke())
    assert (controller.run(order("a1", stop_services=["app"])).failure.cause, application.calls) == ("replaced", [])


def test_a_job_that_is_revoked_while_the_application_stops_switches_nothing(
    device, controller, application, order, monkeypatch
):
    def control(verb, names, wait=True):
        application.control(verb, names)
        if verb == "stop":
            controller.revoke()

    controller.run(order("a1"))
    controller.run(order("a2", action="stage"))
    monkeypatch.setattr(systemd, "control", control)
    assert controller.run(order("a2", action="activate", stop_services=["app"])).failure.cause == "replaced"
    assert (device.live(), application.runs) == ({"a": "a1"}, {"a": "a1"})


def test_a_revocation_leaves_a_switch_that_has_been_made(device, controller, order, monkeypatch):
    monkeypatch.setattr(switching, "_require_health", lambda context: controller.revoke())
    assert (controller.run(order("a1")).failure, device.live()) == (None, {"a": "a1"})


def test_a_revocation_binds_only_the_job_of_the_order_that_it_names(device, controller, order):
    revoked = controller.send(controller.next(order("a1")))
    name = look(device).receipt.name
    controller.revoke()
    job = controller.send(controller.next(order("a1")))
    assert controller.ask().keep_log({}, [], name).job == job != revoked
    assert (controller.work(job).failure, device.live()) == (None, {"a": "a1"})


def test_the_device_keeps_the_entries_that_it_is_given_until_they_are_dropped(device, controller, order):
    controller.work(controller.send(order("a1"), log(add=["1-began", "2-wave"])))
    receipt = controller.ask().keep_log({"3-rejected": {"by": "ada"}}, ["2-wave"], None)
    assert (look(device).entries, receipt) == (["1-began", "3-rejected"], look(device).receipt)
    device.store.log_copy.write_text("")
    assert controller.ask().read_log(["2-wave", "3-rejected"]) == {"3-rejected": {"by": "ada"}}


@pytest.mark.parametrize(
    ("news", "known"),
    [("2-wave", {}), ("2-rejected", {"seen": ["2-rejected"]}), ("2-rejected", {"add": ["2-rejected"]})],
)
def test_an_entry_that_is_harmless_or_known_refuses_no_order(controller, order, news, known):
    controller.ask().keep_log({news: {}}, [], None)
    assert controller.send(order("a1"), log(**known)) == 1


def test_an_alarming_entry_that_its_author_has_not_seen_refuses_an_order(device, controller, order):
    controller.ask().keep_log({"2-rejected": {}}, [], None)
    with pytest.raises(FleetError, match="changed the release log meanwhile"):
        controller.send(order("a1"), log(add=["2-wave"], drop=["2-rejected"]))
    assert (look(device).entries, look(device).receipt, all_jobs(device.store)) == (["2-rejected"], None, [])


def test_an_order_that_came_too_late_leaves_no_entry(device, controller, order):
    controller.send(order("a1"), log(add=["1-wave"]))
    with pytest.raises(FleetError, match="this one was refused"):
        controller.send(order("a2"), log(add=["2-began"], drop=["1-wave"]))
    assert look(device).entries == ["1-wave"]


def test_a_turn_that_owes_tasks_is_marked_until_it_is_closed(device, controller, order):
    controller.ask().close_turn()
    controller.ask().open_turn([], owes_tasks=False)
    assert not device.store.root.exists()
    controller.ask().open_turn(["false"], owes_tasks=True)
    assert controller.run(order("a1")).survey.in_turn
    controller.ask().open_turn([], owes_tasks=False)
    assert look(device).in_turn
    controller.ask().close_turn()
    assert not look(device).in_turn


def test_a_busy_device_opens_no_turn(device, controller):
    with pytest.raises(FleetError, match="is busy"):
        controller.ask().open_turn(["true"], owes_tasks=True)
    assert not look(device).in_turn
