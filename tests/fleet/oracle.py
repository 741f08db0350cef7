"""The invariants of docs/architecture.md, held against what happens to the boards. It imports none of the policy.

Invariant 10 needs no watching: there are no facts here, so every decision is made without them. `Player.settle` has 11.

An invariant binds a run only to what it can know. So the oracle notes, for each thing that has happened, which logs
were told of it: that of the run that saw it, and those that have pulled from that one.
"""

import collections
import hashlib
from dataclasses import dataclass

from tests.fleet.application_oracle import ApplicationOracle
from tests.fleet.knowledge import Broken, Fact, words
from tests.fleet.stored import Stored

AGAINST_THE_RELEASE = ("unsupported_op", "health")
HOSTS_OWN = ("busy", "disk_full", "unhealthy", "window")
MAY_LAG = ("waiting", "staged", "offline", "busy", "pending")


def _pins(release):
    return {name: {"build": pin.build, "identity": pin.identity} for name, pin in release.models.items()}


class Oracle:
    def __init__(self, world):
        self._world = world
        self._contents = {}  # by the start of their digests
        self._applications = ApplicationOracle(world, self._runs_rejected)
        self._asked = []  # each as the models that it names, and those that it removes
        self._removable = set()
        self._proven = set()  # releases, each with a class on which it has passed
        self._failed = collections.defaultdict(list)  # by release and class, the failures of its canaries
        self._on_trial = {}  # by host, the release and class of its last probation
        self._has_failed = set()  # each as release, class and host
        self._class_at_order = {}  # by host, as the run had heard it
        self._may_lose = {}  # by host, the models that its last order knew to be rejected
        self._had_no_way_back = {}  # by host, what stayed live though it had failed its probation
        self._untold = {}  # by host, the failure of its last job
        self._in_ring = collections.defaultdict(dict)  # by content and host
        self._free = set()  # contents that a run has shipped with no ring
        self._out = {}  # by host, its turn
        self._seen_beside = collections.defaultdict(set)  # by content, all that those who asked for it could see
        self._had = collections.defaultdict(set)  # by host, since it was flashed
        self._by_own_play = set()  # each as content and host: it came past every ring
        self._let_in_under = {}  # by content and host, the ring under which it first got a turn

    def _stored(self, run):
        return Stored(run.log.documents())

    def _of(self, release):
        return {name: self._contents[pin.onnx] for name, pin in release.models.items()}

    def _facts(self):
        rings = (fact for hosts in self._in_ring.values() for fact in hosts.values())
        failures = (fact for facts in self._failed.values() for fact in facts)
        return [*failures, *rings, *self._out.values(), *self._applications.facts()]

    # What happens outside runs.

    def pulled(self, log, other):
        for fact in self._facts():
            if any(each is other for each in fact.logs):
                fact.tell(log)

    def reflashed(self, board):
        self._applications.forget(board.name)
        self._had.pop(board.name, None)
        self._untold.pop(board.name, None)
        if self._out.pop(board.name, None):  # its turn comes to nothing
            for inside in self._in_ring.values():
                inside.pop(board.name, None)

    def job_began(self, board):
        self._applications.job_began(board)

    def probation_ended(self, board, probation, before, was_unhealthy):
        self._applications.probation_ended(board, probation, before, was_unhealthy)
        key = self._on_trial.get(board.name)
        if was_unhealthy and board.live() == before:
            self._had_no_way_back[board.name] = before
        if key and not was_unhealthy:
            self._proven.add(key)
        if board.live() != before:
            self._had.pop(board.name, None)  # it may have gone back past a release that it should still run
            for content in set(before.values()) - set(board.live().values()):
                if not self._applications.is_evidence(board.name):
                    self._in_ring[content].pop(board.name, None)
                elif board.name in self._in_ring[content]:
                    self._in_ring[content][board.name].failed = before
            if key and key not in self._proven and self._applications.is_evidence(board.name):
                self._note_failure(key, board.name)

    def _note_failure(self, key, name):
        self._untold[name] = Fact(name)
        self._has_failed.add((*key, name))
        self._failed[key].append(self._untold[name])

    def job_ended(self, board, order, cause, before):
        live, name = board.live(), board.name
        self._applications.job_ended(board, order, cause, before)
        if live != before:
            self._on_trial.pop(name, None)
        if order.release:
            key = (frozenset(self._of(order.release).items()), self._class_at_order[name])
            if cause is None:
                if board.probation() and order.action != "stage":
                    self._on_trial[name] = key
                else:
                    self._proven.add(key)
                self._failed.pop(key, None)
                if order.upgrade:  # it has built with the new TensorRT
                    self._failed.pop((key[0], (*board.device_class, order.release.tensorrt, False)), None)
            elif cause in AGAINST_THE_RELEASE and key not in self._proven and not order.goes_back:
                self._note_failure(key, name)
            for content in set(self._of(order.release).values()) - set(before.values()):
                if cause in HOSTS_OWN:
                    self._in_ring[content].pop(name, None)
                elif name in self._in_ring[content]:
                    self._in_ring[content][name].failed = self._of(order.release) if cause else None
        if live == before:
            return
        if board.is_busy:
            raise Broken(9, f"{name} switched to {words(live)} while it was busy")
        self._had[name].update(before.values())
        if not any(wish.items() <= live.items() and live.keys().isdisjoint(absent) for wish, absent in self._asked):
            raise Broken(1, f"{words(live)} is live on {name}, and nobody asked for that")
        lost = before.keys() - live.keys() - self._may_lose.get(name, set())
        if (lost - self._removable and not order.goes_back) or (not live and order.goes_back):
            raise Broken(6, f"{name} has lost {', '.join(sorted(lost))} unasked")

    # What runs do.

    def _ask(self, run):
        options = run.options
        for host in self._world.boards:
            models, absent = run.wish.for_host(host, options.only)
            wish = {name: version.content for name, version in models.items()}
            self._removable.update(absent)
            if (wish, absent) not in self._asked and options.operation != "rollback":
                self._asked.append((wish, absent))
        for name, label in (options.to or {}).items():
            named = [content for content in self._contents.values() if content.partition("-")[0] == label]
            self._asked += [({name: content}, ()) for content in named]

    def _could_see(self, run):
        if run.options.take_over:
            return set(self._contents.values())
        names = run.log.own_names()
        own = Stored({name: entry for name, entry in run.log.documents().items() if name in names})
        return run.checkout.seen | {self._contents[pin["onnx"]] for _, pin in own.pins()}

    def run_began(self, run):
        for models in (run.wish.models, *run.wish.own_models.values()):
            for version in models.values():
                self._contents[hashlib.sha256(version.content.encode()).hexdigest()[:16]] = version.content
        run.entries_before = set(run.checkout.log.documents())
        run.heard_facts = []
        run.heard_classes = {}
        run.ordered = {}
        run.overdue = set()
        run.unproven = {}
        self._applications.run_began(run)
        if not run.changes_hosts:
            return
        self._ask(run)
        declared = {each.content for host in self._world.boards for each in run.wish.for_host(host)[0].values()}
        if run.options.operation != "rollback":
            self._free.update(content for content in declared if not self._limits(run, content))
        could_see = self._could_see(run)
        for content in declared:
            self._seen_beside[content] |= could_see
        if run.options.retry:
            self._failed.clear()
            self._out.clear()
        if run.options.operation == "rollback" or run.options.take_over:
            self._in_ring.clear()
        for content in [content for content in self._in_ring if content not in declared]:  # it is superseded
            del self._in_ring[content]

    def heard(self, run, board):
        """Returns what is live."""
        name, live = board.name, board.live()
        run.heard_classes[name] = board.device_class
        self._applications.heard(run, board)
        if name in self._untold and board.job() is None:
            run.heard_facts.append(self._untold[name])
        if name in self._out and (board.is_working or board.is_drained):
            run.heard_facts.append(self._out[name])
        elif name in self._out and self._out[name].run is not run:
            del self._out[name]
        if board.loads() and not (board.is_working or board.probation()):
            self._proven.add((frozenset(live.items()), board.device_class))
            self._proven.add((frozenset(live.items()), (*board.device_class, run.wish.tensorrt, False)))
        return live

    def heard_of_old(self, run, board, report, *, is_of_its_order):
        """Of a host that pulls, whose report is no longer true, or is not of its order."""
        if report.receipt_outcome and not board.job() and is_of_its_order:
            self._out.pop(board.name, None)
        run.heard_classes[board.name] = (report.board.module, report.tensorrt.version)
        self._applications.heard_of_old(run, board, report.is_unhealthy)

    def waits_for(self, run, board, *, is_overdue):
        if is_overdue:
            run.overdue.add(board.name)

    def withdrawn(self, board):
        """It begins no such order any more. If it has begun and is silent, it is as one that has vanished."""
        self._out.pop(board.name, None)

    def decided(self, run, assignment):
        self._applications.decided(run, assignment)
        if assignment.refusal is None:
            for fact in run.heard_facts:
                fact.tell(run.log)
            run.heard_facts = []
        run.unproven = {}
        for name, turn in assignment.turns.items():
            for content in self._of(turn.order.release).values() if turn.order.release else ():
                self._let_in_under.setdefault((content, name), run.wish.ring)
        entries = [entry.content for entry in assignment.entries]
        for entry in entries:
            if entry["kind"] == "lifted":
                self._check_lift(run, entry)
            elif entry["kind"] == "rejected" and entry.get("rollout") and entry["author"]:
                self._check_rejection(run, entry)

    def _check_lift(self, run, lift):
        if lift["why"] == "trt_engines_retry" and not (run.options.retry and set(lift["hosts"]) <= set(run.hosts)):
            raise Broken(3, f"a rejection or a failure was lifted for {lift['hosts']}, unasked")

    def _check_rejection(self, run, rejection):
        stored = self._stored(run)
        if any(entry["id"] == rejection["rollout"] for entry in stored.of("forced")):
            return
        listing = [
            each for each in stored.of("began") if any(stored.release_in(each, host) is not None for host in run.hosts)
        ]
        if not listing:  # it is from before the log
            return
        if rejection["rollout"] != listing[-1]["id"]:
            raise Broken(5, "a rollback has rejected another rollout than the newest")
        if len([entry for entry in stored.of("rejected") if entry["rollout"] == rejection["rollout"]]) > 1:
            raise Broken(5, "a second rollback has rejected more")
        new = set()
        for host in rejection["hosts"]:
            models = stored.release_in(listing[-1], host)
            earlier = [
                each for each in stored.standing(host) if each["stamp"]["height"] <= listing[-1]["stamp"]["height"]
            ]
            # Two logs that did not know of each other have entries of one height, and neither is the earlier.
            tied = [each for each in earlier if each["stamp"]["height"] == earlier[0]["stamp"]["height"]]
            for before in [stored.release_in(each, host) for each in tied] or [{}]:
                new |= {
                    f"{name} {pin['build']}"
                    for name, pin in (models or {}).items()
                    if before.get(name, {}).get("build") != pin["build"]
                }
        if old := [
            told for part, told in rejection["parts"].items() if part not in new and not part.startswith("release ")
        ]:
            raise Broken(5, f"a rollback has rejected {old[0]}, which was not new")

    def turn_began(self, run, board):
        limit = run.wish.site_limit
        mates = [
            name
            for name, fact in self._out.items()
            if name != board.name and self._world.boards[name].site == board.site and fact.is_known_to(run)
            if fact.run is run or fact.began_before(run)
        ]
        if limit and len(mates) >= limit and board.name not in self._out:
            raise Broken(9, f"{board.name} began a turn while {', '.join(mates)} of its site had not ended one")
        self._out[board.name] = Turn(board.name, [run.log] if limit else [], run=run, began=self._world.now())

    def turn_ended(self, run, board):
        self._applications.turn_ended(board)
        if board.is_on and not (board.is_drained or board.is_working):
            self._out.pop(board.name, None)
        elif board.name in self._out and not board.is_drained:
            self._out[board.name].logs.clear()  # it has vanished, and the log does not hold its site for that

    def _declaring(self, run, content):
        boards = self._world.boards.values()
        return [
            board for board in boards if content in (each.content for each in run.wish.for_host(board.name)[0].values())
        ]

    def _limits(self, run, content):
        boards = self._declaring(run, content)
        if run.wish.ring == "canaries":
            return len({self._kind(run, board) for board in boards}) < len(boards)
        return run.wish.ring is not None and self._quota(run, content) < len(boards)

    def _kind(self, run, board):
        return board.module, frozenset(run.wish.for_host(board.name)[0].items())

    def _quota(self, run, content):
        ring, hosts = run.wish.ring, len(self._declaring(run, content))
        return int(ring) if ring.isdecimal() else max(1, int(float(ring[:-1]) * hosts / 100 + 0.5))

    def _check_ring(self, run, board, content, wanted):
        inside = self._in_ring[content]
        others = [each.name for each in self._declaring(run, content) if each is not board]
        placed = [name for name in others if name in inside and inside[name].failed in (None, wanted)]
        if run.options.only:  # for a host with no engines, the rest of the release is another after a failure
            placed = [name for name in placed if not inside[name].failed or self._world.boards[name].live()]
        known = [name for name in placed if inside[name].is_known_to(run)]
        if run.wish.ring == "canaries":
            is_full = any(self._kind(run, self._world.boards[name]) == self._kind(run, board) for name in known)
        else:
            is_full = len(known) >= self._quota(run, content)
        was_narrowed = self._let_in_under[content, board.name] != run.wish.ring
        if is_full and board.name not in inside and not was_narrowed:
            raise Broken(2, f"{board.name} got {content}, though {', '.join(known)} had filled its ring")
        inside.setdefault(board.name, Fact(board.name)).tell(run.log)

    def _check_canary(self, run, board, wanted):
        key = (frozenset(wanted.items()), self._class_at_order[board.name])
        failures = [fact.host for fact in self._failed.get(key, ()) if fact.is_known_to(run)]
        if failures and (*key, board.name) not in self._has_failed:
            raise Broken(4, f"{board.name} got {words(wanted)}, which failed on its canary {failures[0]}")
        if key not in self._proven and not run.wish.policy.get("allow_degraded"):
            other = run.unproven.setdefault(key, board.name)
            if other != board.name:
                raise Broken(
                    4, f"{board.name} got {words(wanted)} together with {other}, before a canary of their class"
                )

    def ordered(self, run, board, order):
        self._untold.pop(board.name, None)
        self._applications.ordered(run, board)
        if order.release is None:
            if not order.partial:
                models, _ = run.wish.for_host(board.name)
                self._by_own_play.update((version.content, board.name) for version in models.values())
            return
        name, live, wanted = board.name, board.live(), self._of(order.release)
        run.ordered[name] = live
        stored = self._stored(run)
        self._class_at_order[name] = run.heard_classes[name]
        if order.release.tensorrt:  # it is another release, and an upgrade is another kind of trial
            self._class_at_order[name] += (order.release.tensorrt, order.upgrade is not None)
        self._may_lose[name] = {model for model in live if self._is_rejected(stored, board, model)}
        if self._had_no_way_back.get(name) == live:  # now it gets what it should run
            self._may_lose[name] = set(live)
        if rejected := stored.rejected(name, _pins(order.release)):
            raise Broken(3, f"{name} was ordered to run {wanted[rejected[0]]}, which is rejected")
        if order.goes_back:
            return
        if wanted != live and run.heard_classes[name] == board.device_class:
            self._check_canary(run, board, wanted)
        for model, content in wanted.items():
            if content == live.get(model) or order.action == "stage":
                continue
            is_free = content in self._free or (content, name) in self._by_own_play
            if self._limits(run, content) and not is_free and order.action != "repair":
                self._check_ring(run, board, content, wanted)
            could_see = live.get(model) in (None, *run.checkout.seen, *self._seen_beside[content])
            if content in self._had[name] and not could_see and not self._may_lose[name]:
                raise Broken(7, f"{name} was taken back to {content} by an operator who never saw {live[model]}")

    def _is_rejected(self, stored, board, model):
        """Whether what is live of that model is."""
        content = board.live()[model]
        pins = (
            pin for name, pin in stored.pins(board.name) if name == model and self._contents[pin["onnx"]] == content
        )
        return any(stored.rejected(board.name, {model: pin}) for pin in pins)

    def _runs_rejected(self, run, board):
        stored = self._stored(run)
        return any(self._is_rejected(stored, board, model) for model in board.live())

    def _check_status(self, run, stored, board, status):
        name, live = board.name, run.answered[board.name]
        models, absent = run.wish.for_host(name)
        is_declared = all(live.get(model) == version.content for model, version in models.items())
        is_declared = is_declared and live.keys().isdisjoint(absent)
        if status == "current" and not (is_declared and board.loads() and not board.is_drained):
            raise Broken(8, f"{name} is current with {words(live)}{', and drained' if board.is_drained else ''}")
        is_rejected = any(self._is_rejected(stored, board, model) for model in live)
        if status == "current" and is_rejected:
            raise Broken(8, f"{name} is current with {words(live)}, which is rejected")
        if not (run.ok and run.changes_hosts):
            return
        stable = [rollout for rollout in stored.standing(name) if stored.is_stable(rollout, name)]
        awaits_window = board.site in run.wish.night_sites and not self._world.is_night
        may_wait = awaits_window or any(each.probation() for each in self._world.boards.values())
        may_wait = may_wait or "pending" in run.statuses.values()
        if is_rejected and stable and status not in ("staged", "busy") and not may_wait and not stored.of("failed"):
            raise Broken(3, f"the run ended well, and left {name} on {words(live)}, which is rejected")
        if not live and stable and status not in ("staged", "busy") and not may_wait and not stored.of("failed"):
            raise Broken(6, f"the run ended well, and left {name} with no engine")
        may_differ = (
            status in MAY_LAG or run.options.only or run.options.operation == "rollback" or stored.of("rejected")
        )
        if not (is_declared or may_differ) or (board.is_drained and status != "busy" and not board.is_working):
            raise Broken(8, f"the run ended well, and left {name} {status} with {words(live)}")

    def run_ended(self, run):
        has_added = set(run.checkout.log.documents()) != run.entries_before
        assert not has_added or run.changes_hosts or run.was_disturbed, "a run that changes nothing added to the log"
        stored = self._stored(run)
        for name, status in run.statuses.items():
            board = self._world.boards[name]
            is_as_last_asked = run.answered.get(name) == board.live() and not run.was_disturbed
            if is_as_last_asked and status != "offline":
                self._check_status(run, stored, board, status)
                self._applications.check_status(run, board, status)
        if run.options.operation == "rollback" and not (run.options.to or run.was_disturbed or stored.of("forced")):
            self._check_who_went_back(run, stored)

    def _check_who_went_back(self, run, stored):
        for name, before in run.ordered.items():
            for rollout in stored.standing(name)[:1]:
                release = {
                    model: self._contents[pin["onnx"]] for model, pin in stored.release_in(rollout, name).items()
                }
                if before == release != self._world.boards[name].live():
                    raise Broken(5, f"a rollback has changed {name}, which ran {words(before)}")


@dataclass(eq=False)
class Turn(Fact):
    run: object = None
    began: str = ""

    def began_before(self, run):
        """A run knows the turns that had begun when it last decided."""
        return self.began < run.ledger.run().when
