"""What must be true, with none of the product's code. A version's name is also its content."""

from typing import NamedTuple


class World(NamedTuple):
    live: frozenset = frozenset()  # pairs of a model and its version
    rejected: frozenset = frozenset()  # the same; a version of None is the model's removal

    def switch(self, changes, rejects=False):
        live = {name: version for name, version in {**dict(self.live), **changes}.items() if version}
        left = {(name, dict(self.live).get(name)) for name in changes} if rejects else set()
        return World(
            frozenset(live.items()), frozenset(each for each in self.rejected | left if live.get(each[0]) != each[1])
        )

    def rebuild(self, declared):
        """Every model is as declared, unless that is rejected."""
        return self.switch(dict(set(declared.items()) - self.rejected))

    def become(self, release):
        """A device does what its order says: what is rejected is for the controller to know."""
        return self._replace(live=frozenset(release.items()))


def is_sick(live):
    """The application fails its health check on these."""
    return any("sick" in version for version in dict(live).values())


class Model:
    """After a mishap a step may or may not have taken effect, so there are several worlds until the device tells."""

    def __init__(self):
        self.worlds, self._passing = {World()}, set()

    def perhaps(self, change):
        changed = set(map(change, self.worlds))
        self._passing |= {each.live for each in changed}
        self.worlds |= {each for each in changed if not is_sick(each.live)}

    def surely(self, change):
        self.worlds = set(map(change, self.worlds))

    def require(self, live, *, settled):
        """One whole release, and once the device has settled, none that is rejected."""
        live = frozenset(live.items())
        possible = {each.live for each in self.worlds} | (set() if settled else self._passing)
        assert live in possible, f"{sorted(live)} is live, and not one of {[sorted(each) for each in possible]}"
        if settled:
            self.worlds, self._passing = {each for each in self.worlds if each.live == live}, set()


class Operator:
    """Edits the declaration. A version of None is `state: absent`."""

    def __init__(self, random):
        self._random, self._count, self._formerly = random, 0, {}
        self.versions, self.paths, self.ever, self.ever_at = {}, {}, [], {}

    def _fresh(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def _set(self, name, version, path):
        self.versions[name], self.paths[name] = version, path
        self.ever.append((name, version))
        self.ever_at.setdefault(name, set()).add(path)
        for former in self._formerly.get(name, []):
            self.ever_at[former].add(path)

    def present(self):
        return sorted(name for name, version in self.versions.items() if version)

    def declare(self):
        self._set(self._fresh("m"), self._fresh("v"), self._fresh("p"))

    def change(self):
        for name in self._random.sample(self.present(), self._random.randint(1, len(self.present()))):
            self._set(name, self._fresh("v"), self.paths[name])

    def declare_again(self):
        name, version = self._random.choice([each for each in self.ever if each[0] in self.present()])
        self.versions[name] = version

    def rename(self):
        name = self._random.choice(self.present())
        self._formerly[new := self._fresh("m")] = [name, *self._formerly.get(name, [])]
        self._set(new, self._fresh("v"), self.paths[name])
        self.versions[name] = None

    def remove(self):
        if len(self.present()) > 1:
            self.versions[self._random.choice(self.present())] = None

    def move(self):
        name = self._random.choice(self.present())
        self._set(name, self.versions[name], self._fresh("p"))

    def with_a_sick_one(self):
        return {**self.versions, self._random.choice(self.present()): self._fresh("sick")}

    def edit(self):
        edits = [self.change] * 3 + [self.declare_again, self.rename, self.remove, self.move]
        edit = self._random.choice([*edits, self.declare] if len(self.present()) < 3 else edits)
        edit()
        return edit.__name__
