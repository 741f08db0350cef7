"""What a device and the controller refuse, and the fleet's keys."""

import json
import os

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent.pulling.records import state_of
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.pull import MAX_ORDER_BYTES, MAX_REPORT_BYTES
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import signatures
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.copies import Copies
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Enrolled
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Draft
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.stores import make_key


def signed(content, key, kind):
    line = json.dumps(content) + "\n"
    return (line + signatures.sign(line, key, f"{kind}@edgefleet")).encode()


def content(path):
    return json.loads(path.read_bytes().partition(b"\n")[0])


def public(key):
    return signatures.public_key_in(key.with_suffix(".pub").read_text())


def with_changes(**changes):
    return lambda world, order: signed({**order, **changes}, world.signing_key, "order")


FORGERIES = {
    "not signed": lambda world, order: json.dumps(order).encode() + b"\n",
    "not that of a trusted key": lambda world, order: signed(order, make_key(world.directory / "other"), "order"),
    "it was changed since": lambda world, _: (world.store / "orders/r1").read_bytes().replace(b"a2", b"a3"),
    "signature is not that": lambda world, order: signed(order, world.signing_key, "log"),
    "older than its own": with_changes(number=1),
    "for another device, r2": with_changes(device="r2"),
    "had this name before": with_changes(device_key="ssh-ed25519 AAAA"),
    "for another fleet": with_changes(fleet="0" * 16),
    "it has format 2": with_changes(format=2),
    "it is damaged": with_changes(task=[]),
    "larger than 8 MiB": lambda world, order: b" " * (MAX_ORDER_BYTES + 1),
}


@pytest.mark.parametrize("why", FORGERIES)
def test_a_device_refuses_an_order_runs_what_it_ran_and_says_why(world, why):
    world.poll()
    world.release("a2")
    path = world.store / "orders/r1"
    genuine = path.read_bytes()
    path.write_bytes(FORGERIES[why](world, content(path)))
    world.poll()
    assert (world.live(), world.builds()) == (["a1"], [1])

    path.write_bytes(genuine)
    assert "It refused the order in the store" in (summary := world.run("audit").summary)
    assert why in summary
    world.poll()
    assert "refused" not in world.run().summary
    assert world.live() == ["a2"]


def test_an_order_that_was_obeyed_cannot_be_played_again(world):
    world.release("a2")
    earlier = (world.store / "orders/r1").read_bytes()
    world.poll()
    world.run()
    world.release("a3")
    world.poll()
    (world.store / "orders/r1").write_bytes(earlier)
    world.poll()
    assert world.live() == ["a3"]
    assert "older than its own" in world.run().summary


def test_the_controller_leaves_an_order_of_a_newer_format_alone(world):
    path = world.store / "orders/r1"
    path.write_bytes(newer := with_changes(format=2)(world, content(path)))
    assert world.release("a2").causes == {"r1": "newer_format"}
    assert path.read_bytes() == newer


@pytest.mark.parametrize("other", [b"a9", b"a2 and more", b"", None], ids=["other", "longer", "empty", "missing"])
def test_a_file_with_another_digest_is_refused_and_the_next_run_puts_it_right(world, other):
    world.release("a2")
    blob = next(path for path in world.store.glob("blobs/*") if path.read_bytes() == b"a2")
    blob.unlink()
    if other is not None:
        blob.write_bytes(other[::-1])
    world.poll()
    assert (world.live(), world.builds()) == (["a1"], [1])
    assert f"It refused the store's file blobs/{blob.name}" in world.run("audit").summary
    world.run()
    world.poll()
    assert world.live() == ["a2"]


def test_root_follows_no_link_on_a_stick(world):
    world.release("a2")
    elsewhere = world.directory / "etc"
    (world.store / "reports").rename(elsewhere)
    (world.store / "reports").symlink_to(elsewhere)
    (world.store / "orders/r1").unlink()
    os.mkfifo(world.store / "orders/r1")
    before = (elsewhere / "r1").read_bytes()
    world.poll()
    assert [path.read_bytes() for path in elsewhere.iterdir()] == [before]


def by_the_device(**changes):
    return lambda world, report: signed({**report, **changes}, world.boards["r1"].store.device_key, "report")


FALSE_REPORTS = {
    "it is not signed": lambda world, report: json.dumps(report).encode(),
    "not that of a trusted key": lambda world, report: signed(report, world.signing_key, "report"),
    "signature is not that": lambda world, report: signed(report, world.boards["r1"].store.device_key, "order"),
    "of another device": by_the_device(device="r2"),
    "or fleet": by_the_device(fleet="0" * 16),
    "it is damaged": by_the_device(order="2"),
    "it has format 2": by_the_device(format=2),
    "larger than 2 MiB": by_the_device(padding=" " * MAX_REPORT_BYTES),
    "it has not reported on its order": by_the_device(task="2-0123456789abcdef", order=1),
}


@pytest.mark.parametrize("why", FALSE_REPORTS)
def test_a_report_counts_only_if_its_device_signed_it_for_that_order(world, why):
    world.release("a2")
    world.poll()
    path = world.store / "reports/r1"
    path.write_bytes(FALSE_REPORTS[why](world, content(path)))
    run = world.run()
    assert run.statuses == {"r1": "pending"}
    assert why in run.summary


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


def test_nothing_that_a_device_signs_crashes_the_controller(world):
    world.release("a2")
    world.poll()
    path = world.store / "reports/r1"
    genuine, numbers = content(path), iter(range(100, 10_000))
    junk = st.sampled_from([None, True, -1, 1e300, 10**30, "", "\x1b[2J\ud800", [], [None], {}, {"a": {}}])

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(list(places_in(genuine))) - 1), junk)
    def check(place, value):
        report = json.loads(json.dumps({**genuine, "number": next(numbers)}))
        container, key = list(places_in(report))[place]
        container[key] = value
        path.write_bytes(by_the_device()(world, report))
        run = world.start("audit")
        run.survey_those_that_pull()
        assert "\x1b" not in run.summary

    check()


def trust(world, *keys, signing):
    world.signing_key, world.public_keys = signing, list(map(public, keys))
    return world.enter_keys()


def test_a_device_that_slept_through_two_changes_of_keys_follows_them(world):
    first, second = world.signing_key, make_key(world.directory / "second")
    world.release("a2")
    stolen = content(world.store / "orders/r1")
    assert "The fleet trusts" in trust(world, first, second, signing=first)[0]
    assert "no longer trusts" in trust(world, second, signing=second)[0]
    world.run()
    world.poll()
    assert world.live() == ["a2"]
    assert state_of(world.boards["r1"].store).content.keys.keys == [public(second)]

    (world.store / "orders/r1").write_bytes(signed({**stolen, "number": 99}, first, "order"))
    world.poll()
    assert "not that of a trusted key" in world.run().summary


def test_a_change_of_keys_reaches_a_device_that_has_nothing_to_do(world):
    second = make_key(world.directory / "second")
    world.poll()
    trust(world, world.signing_key, second, signing=world.signing_key)
    assert world.run().statuses == {"r1": "current"}
    world.poll()
    assert public(second) in state_of(world.boards["r1"].store).content.keys.keys


def test_a_list_that_no_trusted_key_has_signed_is_ignored(world):
    thief = make_key(world.directory / "thief")
    listed = {**content(world.store / "keys/1"), "number": 2, "keys": [public(thief)]}
    (world.store / "keys/2").write_bytes(signed(listed, thief, "keys"))
    world.release("a2")
    path = world.store / "orders/r1"
    path.write_bytes(signed(content(path), thief, "order"))
    world.poll()
    assert world.live() == ["a1"]


def test_changes_of_keys_that_would_lock_out_or_undo_are_refused(world):
    first, second = world.signing_key, make_key(world.directory / "second")
    with pytest.raises(FleetError, match="Add the new key first"):
        trust(world, second, signing=first)
    with pytest.raises(FleetError, match="does not trust edgefleet_signing_key"):
        trust(world, first, second, signing=second)
    trust(world, first, second, signing=first)
    trust(world, second, signing=second)
    with pytest.raises(FleetError, match="never comes back"):
        trust(world, first, second, signing=second)


def test_no_device_is_told_or_believed_whom_to_trust(world):
    world.add("pushed")
    log = world.checkout.log.read()
    assert not any("keys" in name or "enrolled" in name for name in Copies(log).update("pushed", []).add)
    world.run()
    forged = Draft(log, "", "").add(Enrolled, devices={"r1": "ssh-ed25519 AAAA"})
    store = world.boards["pushed"].store
    store.log_copy.write_text(json.dumps({forged.name: forged.content}))
    world.run()
    assert world.checkout.log.read().device_keys == log.device_keys
