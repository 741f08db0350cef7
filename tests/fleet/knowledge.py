"""What the oracles share: a broken invariant, and which logs know of a thing."""

from dataclasses import dataclass, field


class Broken(AssertionError):
    def __init__(self, invariant, what):
        super().__init__(f"Invariant {invariant}: {what}")
        self.invariant = invariant


@dataclass(eq=False)
class Fact:
    host: str
    logs: list = field(default_factory=list)  # that know of it
    failed: dict | None = None  # a host that never ran a version has its place in the ring only for this release

    def is_known_to(self, run):
        return any(log is run.log for log in self.logs)

    def tell(self, log):
        self.logs.append(log)


def words(live):
    return "+".join(sorted(live.values())) or "nothing"
