"""Seeded histories of a fleet, in the operator's words."""

import itertools
import random
from typing import NamedTuple

from tests.fleet.board import LONG_PROBATION, SHORT_PROBATION, TENSORRTS
from tests.fleet.wishes import Options

QUICK_PART = range(600)
QUICK_APPLICATIONS = range(1000, 1300)
_FLEET_SIZES = {2: 42, 3: 34, 4: 15, 5: 5, 7: 3, 12: 0.8, 30: 0.2}  # with how often, in percent
_MOST_PAUSES = 12
HAPPENINGS = {
    "off": "{} is switched off",
    "on": "{} is switched on",
    "busy": "{} becomes busy, or free again",
    "full": "the disk of {} fills up, or is cleared",
    "flaky": "every build on {} begins to fail, or to work again",
    "dead": "the application on {} dies of something else, or is mended",
    "reflash": "{} is flashed anew",
    "apt": "somebody gives {} another TensorRT",
    "poll": "{} polls, and does its order",
    "begin": "{} polls, and begins its order",
    "mute": "the reports of {} begin to get lost, or to arrive again",
    "late": "the last report of {} arrives, late or once more",
    "replay": "an earlier report of {} takes the place of its last",
}
_VARIABLES = {
    "ring": "rollout_stop_after",
    "site_limit": "rollout_max_per_group",
    "has_tasks": "rollout_after_tasks",
    "tensorrt": "tensorrt_version",
    "probation": "trt_engines_probation",
    "night_sites": "rollout_window to the night, for the sites",
}
# With the world's set of the versions that are so.
SPOILS = {
    "it does not build": "unbuildable",
    "it does not build with 10.7": "unbuildable",
    "it is unhealthy": "unhealthy",
    "its application dies late": "dying_late",
    "its application flaps": "flapping",
}


def _variables(changes):
    """By the names that they have in an inventory."""
    named = {_VARIABLES[name]: value for name, value in changes.items() if name != "policy"}
    return named | {f"rollout_{name}": value for name, value in changes.get("policy", {}).items()}


class Step(NamedTuple):
    kind: str
    what: object = None
    by_colleague: bool = False
    pause: int | None = None  # of a run: after so many of its tasks,
    meanwhile: "Step | None" = None  # this happens; with none, Ctrl-C

    def __str__(self):
        who = "A colleague" if self.by_colleague else "The operator"
        if self.kind in HAPPENINGS:
            return HAPPENINGS[self.kind].format(self.what)
        if self.kind == "run" and self.pause is not None:
            return f"{who} runs `{self.what}`, and after {self.pause} tasks: {self.meanwhile or 'Ctrl-C'}"
        if self.kind == "add":
            return "the inventory gains {}, of module {}, at site {}, with TensorRT {}".format(*self.what)
        if self.kind == "declare":
            return f"{who} declares {' and '.join(self.what)}"
        if self.kind in ("set", "terms"):
            return f"{who} sets {', '.join(f'{name}: {value}' for name, value in _variables(self.what).items())}"
        if self.kind == "own play":
            return f"an own play puts {' and '.join(self.what[1:])} on {self.what[0]}"
        if self.kind == "spoil":
            return "{} turns out to be bad: {}".format(*self.what)
        return {
            "lose": f"{who} loses the release log",
            "pin": f"{who} pins {self.what} to what is declared now, or frees it",
            "pull": f"{who} pulls the other's checkout",
            "run": f"{who} runs `{self.what}`",
            "wait": "the jobs that were left end",
            "hours": "half a day passes",
            "minutes": "twenty minutes pass, in which no robot polls",
            "enroll": f"{who} enrolls {self.what}",
        }[self.kind]


class _Dice:
    def __init__(self, seed, has_packages):
        self._has_packages = has_packages
        self._random = random.Random(seed)
        self._versions = itertools.count(2)
        self._labels = ["a1", "b1"]
        self._hosts = []
        self._has_colleague = self._chance(0.3)

    def _chance(self, probability):
        return self._random.random() < probability

    def _one_of(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _new_host(self):
        self._hosts.append(f"robot{len(self._hosts) + 1}")
        module, site = self._one_of({"nano": 4, "nx": 1}), self._random.choice(["north", "south"])
        return Step("add", (self._hosts[-1], module, site, TENSORRTS[1] if self._chance(0.15) else TENSORRTS[0]))

    def _happening(self):
        kind = self._one_of({"off": 6, "on": 3, "busy": 2, "full": 1, "flaky": 1, "reflash": 4, "apt": 1})
        return Step(kind, self._random.choice(self._hosts[:4]))

    def _declaration(self, by_colleague):
        kind = self._one_of({"new": 10, "both": 3, "earlier": 3, "corrected": 2, "rename": 1, "remove": 1})
        fresh = {name: f"{name}{next(self._versions)}" for name in "abc"}
        labels, absent = {
            "new": ([fresh[self._one_of({"a": 3, "b": 1})]], ""),
            "both": ([fresh["a"], fresh["b"]], ""),
            "earlier": ([self._random.choice(self._labels)], ""),
            "corrected": ([f"{self._labels[-1].partition('-')[0]}-{fresh['c'][1:]}"], ""),
            "rename": ([fresh["c"]], "b"),
            "remove": ([fresh["a"]] if self._chance(0.3) else [], "b"),
        }[kind]
        self._labels += labels
        steps = [Step("declare", (*labels, *(f"no {name}" for name in absent)), by_colleague)]
        if labels and kind != "earlier" and self._chance(0.25):
            how = self._one_of({"it does not build": 2, "it is unhealthy": 2, "it does not build with 10.7": 1})
            steps.append(Step("spoil", (labels[0], how)))
        return steps

    def _options(self, operation):
        limit = None
        if self._chance(0.2):
            limit = tuple(sorted(self._random.sample(self._hosts, self._random.randint(1, min(3, len(self._hosts))))))
        if operation == "rollback":
            label = self._random.choice(self._labels).partition("-")[0]
            return Options(operation, limit, to={label[0]: label} if self._chance(0.15) else None)
        if operation != "rebuild":
            return Options(operation, limit)
        flag = self._one_of(
            {None: 30, "retry": 3, "stage": 2, "only": 2, "until_done": 2, "take_over": 1, "check": 1, "force": 0.5}
        )
        return Options(operation, limit, **({flag: "a" if flag == "only" else True} if flag else {}))

    def _run(self, operation, by_colleague):
        step = Step("run", self._options(operation), by_colleague)
        if not self._chance(0.3):
            return step
        kind = self._one_of({"ctrl-c": 5, "happening": 3, "run": 2})
        meanwhile = None if kind == "ctrl-c" else self._happening()
        if kind == "run":
            other = self._has_colleague and self._chance(0.6)
            meanwhile = Step("run", self._options(self._one_of({"rebuild": 1, "rollback": 1})), by_colleague != other)
        return step._replace(pause=self._random.randint(1, _MOST_PAUSES), meanwhile=meanwhile)

    def _steps(self):
        by_colleague = self._has_colleague and self._chance(0.4)
        kind = self._one_of({"release": 9, "rebuild": 4, "rollback": 5, "happening": 9, "ring": 2, "other": 7})
        if kind == "release":
            return [*self._declaration(by_colleague), self._run("rebuild", by_colleague)]
        if kind in ("rebuild", "rollback"):
            return [self._run(kind, by_colleague)]
        if kind == "happening":
            return [self._happening()]
        if kind == "ring":
            return [Step("set", {"ring": self._random.choice([None, None, "1", "2", "50%"])}, by_colleague)]
        return self._rarer_steps(by_colleague)

    def _own_play(self):
        hosts = self._random.sample(self._hosts, self._random.randint(1, len(self._hosts)))
        self._labels.append(f"a{next(self._versions)}")
        play = Step("own play", (",".join(sorted(hosts)), self._labels[-1]))
        return [Step("declare", (self._labels[-1],)), play] if self._chance(0.7) else [play]

    def _rarer_steps(self, by_colleague):
        kind = self._one_of(
            {
                "add": 4,
                "lose": 6,
                "pull": 4,
                "wait": 6,
                "pin": 3,
                "own play": 2,
                "upgrade": 3,
                "activate": 1,
                "audit": 1,
            }
        )
        if kind == "add":
            return [self._new_host()]
        if kind == "pin":
            return [Step(kind, self._random.choice(self._hosts), by_colleague)]
        if kind == "own play":
            return self._own_play()
        if kind == "upgrade":
            version = Step("set", {"tensorrt": self._one_of({"10.7": 3, "10.3": 1})}, by_colleague)
            return [version, self._run(kind, by_colleague)] if self._has_packages else []
        return [self._run(kind, by_colleague) if kind in ("activate", "audit") else Step(kind, None, by_colleague)]

    def history(self):
        steps = [self._new_host() for _ in range(self._one_of(_FLEET_SIZES))]
        policy = {"waves": self._one_of({("100%",): 3, ("10%", "30%", "100%"): 1}), "allow_offline": self._chance(0.5)}
        policy["max_failures"] = self._one_of({"0": 4, "1": 1})
        variables = {"has_tasks": self._chance(0.3), "site_limit": 1 if self._chance(0.2) else None, "policy": policy}
        steps += [Step("set", variables), Step("declare", ("a1", "b1"))]
        beginning = self._one_of({"a run": 85, "no log": 10, "nothing": 5})
        if beginning == "a run":
            steps.append(Step("run", Options()))
        elif beginning == "no log":
            steps += [Step("own play", (",".join(self._hosts), "a1", "b1")), *self._own_play()]
        if self._has_colleague:
            steps.append(Step("pull", None, by_colleague=True))
        if self._chance(0.45):
            steps.append(Step("set", {"ring": self._random.choice(["1", "1", "2", "50%", "canaries"])}))
        for _ in range(self._random.randint(3, 8)):
            steps += self._steps()
        return steps


class _ApplicationDice(_Dice):
    """With applications that die late, flap or are dead already; and with probations and windows."""

    def _happening(self):
        if self._chance(0.4):
            return super()._happening()
        return Step("hours") if self._chance(0.6) else Step("dead", self._random.choice(self._hosts[:3]))

    def _release_and_its_days(self):
        label = f"a{next(self._versions)}"
        self._labels.append(label)
        steps = [Step("set", {"ring": self._random.choice([None, "1", "1", "2"])}), Step("declare", (label,))]
        if self._chance(0.6):
            how = self._one_of({"its application dies late": 2, "its application flaps": 1})
            steps.append(Step("spoil", (label, how)))
        steps.append(self._run("rebuild", by_colleague=False))
        for _ in range(self._random.randint(1, 3)):
            steps += [Step("hours")] * self._random.randint(0, 2)
            if self._chance(0.4):
                steps.append(self._happening())
            elif self._chance(0.3):  # the ring's host is seen, and then is away
                steps += [Step("run", Options()), Step("off", self._hosts[0])]
            if self._chance(0.5):
                steps.append(Step("set", {"ring": None}))
            steps.append(self._run("rebuild", by_colleague=False))
        return steps

    def _steps(self):
        return self._release_and_its_days() if self._chance(0.35) else super()._steps()

    def history(self):
        steps = super().history()
        probation = self._one_of({0: 4, SHORT_PROBATION: 2, LONG_PROBATION: 4})
        night_sites = self._one_of({(): 6, ("north",): 2, ("north", "south"): 2})
        # Mostly after the first run, so that the fleet has something to lose.
        first_run = next((index for index, step in enumerate(steps) if step.kind == "run"), 0)
        place = first_run + 1 if self._chance(0.8) and steps[first_run].pause is None else 0
        return [*steps[:place], Step("terms", {"probation": probation, "night_sites": night_sites}), *steps[place:]]


class _PullingDice(_ApplicationDice):
    """Some robots pull, and their reports come late, get lost, are repeated and change places."""

    def _of_a_link(self):
        kind = self._one_of({"poll": 8, "begin": 4, "mute": 2, "late": 2, "replay": 2, "minutes": 4, "wait": 4})
        return Step(kind, None if kind in ("minutes", "wait") else self._random.choice(self._hosts[:4]))

    def _happening(self):
        return self._of_a_link() if self._chance(0.3) else super()._happening()

    def _until_reported(self, run):
        steps = []
        for _ in range(self._random.randint(0, 3)):
            steps += [self._of_a_link() for _ in range(self._random.randint(0, 3))]
            steps += [Step("wait")] if self._chance(0.6) else []
            steps.append(Step("run", run.what._replace(force=False, retry=False), run.by_colleague))
        return steps

    def history(self):
        plain, steps = super().history(), []
        pulling = [host for host in self._hosts if self._chance(0.7)] or self._hosts[:1]
        first_run = next((index for index, step in enumerate(plain) if step.kind == "run"), len(plain))
        enrolment = first_run + 1 if self._chance(0.7) else first_run
        for index, step in enumerate(plain):
            steps += [Step("enroll", ",".join(pulling))] if index == enrolment else []
            steps.append(step)
            if index >= enrolment and step.kind == "run":
                steps += self._until_reported(step)
            elif index >= enrolment and step.kind in ("add", "reflash") and self._chance(0.7):
                steps.append(Step("enroll", ",".join(pulling)))
        return steps


def pulling_history_of(seed):
    return _PullingDice(seed, has_packages=False).history()


def history_of(seed, *, has_packages=True):
    """Every other thousand is about applications. The real store stands on no board, so it has no packages."""
    dice = _ApplicationDice if seed // 1000 % 2 else _Dice
    return dice(seed, has_packages).history()
