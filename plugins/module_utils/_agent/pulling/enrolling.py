# GNU General Public License v3.0+ (see COPYING)
"""Give a device what it needs to pull: a key of its own, the fleet's keys, the way to the store, and the agent."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

from ..._contract.codec import Record
from ..._contract.enrolment import Enrolment, StoreAccess
from ..._contract.order import Options
from ..._contract.pull import KeyList
from ..._errors import Cause, FleetError
from ..._store.blobs import Blobs
from ..._store.layout import Store
from ..._system.base import Step
from ..._system.digests import DigestCache, digest_file
from ..._system.files import locked, make_directory, remove, rename, sync
from ..._system.search_paths import proxy_variables
from ..._system.signatures import public_key_in, ssh_keygen
from . import reporting, units, updating
from .records import Polls, PullState, enrolment_of, state_of


class EnrolmentAnswer(Record):
    steps: list[str]
    key: str | None = None
    report: str | None = None  # signed, since the first may have no other way to the store


def _public_key(store: Store) -> str | None:
    if not store.device_key.exists():
        return None
    return public_key_in(ssh_keygen("-y", "-P", "", "-f", str(store.device_key)).output)


def _make_key(store: Store) -> str:
    fresh = store.device_key.with_suffix(".new")
    for path in (fresh, fresh.with_suffix(".new.pub")):
        remove(path)
    made = ssh_keygen("-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(fresh))
    if made.status:
        raise FleetError(f"It cannot make a key: {made.tail(2)}. Correct that and run again.", Cause.SYSTEM)
    remove(fresh.with_suffix(".new.pub"))
    sync(fresh)
    rename(fresh, store.device_key)
    return _public_key(store) or ""


def _begin_anew(store: Store, wanted: Enrolment, state: PullState) -> None:
    """Enrol with a new key, so that no earlier order or report counts. The enrolment comes last, and names that key."""
    key = _make_key(store)
    state_of(store).write(state)
    enrolment_of(store).write(wanted.replace(key=key))


def _record_steps(store: Store, wanted: Enrolment, fresh: PullState) -> list[Step]:
    enrolment = enrolment_of(store).content
    state = state_of(store).content
    if not (enrolment and state and enrolment.key == _public_key(store)):
        return [Step("make its key", partial(_begin_anew, store, wanted, fresh))]
    if enrolment.device != wanted.device or state.keys.fleet != fresh.keys.fleet:
        description = "make a new key: it was enrolled under another name, or in another fleet"
        return [Step(description, partial(_begin_anew, store, wanted, fresh))]
    steps = []
    updated = enrolment.replace(access=wanted.access, proxies=wanted.proxies)
    if updated != enrolment:
        steps.append(Step("note its way to the store", partial(enrolment_of(store).write, updated)))
    if fresh.keys.number >= state.keys.number and fresh.keys != state.keys:
        steps.append(Step("note the fleet's keys", partial(state_of(store).write, state.replace(keys=fresh.keys))))
    return steps


def _agent_steps(store: Store, digest: str) -> list[Step]:
    def install() -> None:
        blobs = Blobs(store, DigestCache(store.digests))
        updating.install(store, blobs.require(digest))

    if store.agent.exists() and digest_file(store.agent) == digest:
        return []
    return [Step("install the agent", install)]


def _first_report(store: Store, steps: list[str], now: float) -> EnrolmentAnswer:
    state_file = state_of(store)
    enrolment = enrolment_of(store).content
    if enrolment is None or state_file.content is None:
        raise FleetError("Its enrolment cannot be read back. Check the disk, and run again.", Cause.DAMAGED_FILE)
    report = reporting.report_of(store, enrolment, state_file.content, now)
    state_file.write(state_file.content.replace(reports=report.number))
    return EnrolmentAnswer(steps, enrolment.key, reporting.sealed(report, store).decode())


def enroll(
    store: Store, *, device: str, access: Any, keys: Any, options: Any, agent: str, time: float, check_mode: bool
) -> EnrolmentAnswer:
    """``agent`` is the digest of a file that has been sent."""
    wanted = Enrolment(device, "", StoreAccess.from_json(access), time, proxy_variables())
    fresh = PullState(KeyList.from_json(keys), Options.from_json(options))
    units.require_possible(store)
    if store.turn.exists():
        raise FleetError(
            "rollout_after_tasks have not finished since its last turn, and a host that pulls cannot run them. "
            "First run: edgefleet rebuild -e edgefleet_pull=false",
            Cause.UNFINISHED,
        )
    with contextlib.ExitStack() as locks:
        if not check_mode:
            make_directory(store.create().pulling, 0o700)
            units.stop_polling()  # a job that the agent has started goes on, and the next poll follows it
            locks.enter_context(locked(store.pull_lock))
        steps = [
            *_record_steps(store, wanted, fresh),
            *_agent_steps(store, agent),
            *units.install_steps(store, wanted.access.every),
        ]
        descriptions = [step.description for step in steps]
        if check_mode:
            return EnrolmentAnswer(descriptions)
        polls = Polls()
        polls.note_poll(wanted.access.every, has_failed=False)
        polls.save(store)
        for step in steps:
            step.apply()
        return _first_report(store, descriptions, time)
