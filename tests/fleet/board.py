"""A robot as the world sees it, whichever code stands for its store."""

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

TENSORRTS = ("10.3.0.30", "10.7.0.23")
SHORT_PROBATION = 200  # a run waits for its end
LONG_PROBATION = 1800


class Board:
    """Subclasses give flash, live, loads, entries, is_marked, job, work, probation, watch and device."""

    def __init__(self, world, name, module="nano", site="north", tensorrt=TENSORRTS[0]):
        self.world = world
        self.name = name
        self.module = module
        self.site = site
        self.tensorrt = tensorrt
        self.power_mode = "15W"
        self.is_on = True
        self.is_busy = False
        self.is_full = False
        self.is_flaky = False  # every build fails on it
        self.is_dead = False  # its application fails, whatever it runs on
        self.is_aged = False  # its application has run for a while
        self.is_drained = False
        self.is_working = False  # a job has been started, and has neither ended nor been interrupted
        self.builds = 0
        self.flash()

    @property
    def precision(self):
        return "fp16" if self.module == "nano" else "fp32"

    @property
    def device_class(self):
        return self.module, self.tensorrt

    def require_on(self, *, is_in_turn):
        if not self.is_on:
            raise FleetError("No route to host", Cause.UNREACHABLE if is_in_turn else Cause.OFFLINE)

    def switch_off(self):
        self.is_on = False
        self.is_working = False

    def cannot_build(self, content):
        return self.is_flaky or not self.world.unbuildable.isdisjoint([content, (content, self.tensorrt)])

    def application_fails(self):
        contents = self.live().values()
        has_died = self.is_aged and not self.world.dying_late.isdisjoint(contents)
        return self.is_dead or has_died or not self.world.unhealthy.isdisjoint(contents)

    def application_flaps(self):
        return self.is_aged and not self.world.flapping.isdisjoint(self.live().values())

    def is_unhealthy(self):
        return bool(self.live()) and (self.application_fails() or self.application_flaps())

    def live_on(self):
        """For longer than any probation, and with no controller."""
        if not self.is_on or self.is_working:
            return
        self.is_aged = True
        if probation := self.probation():
            before, is_unhealthy = self.live(), self.is_unhealthy()
            self.watch()
            self.world.oracle.probation_ended(self, probation, before, is_unhealthy)

    def await_verdict(self, job):
        probation = self.probation()
        if probation and probation.job == job and not probation.failure and probation.seconds <= SHORT_PROBATION:
            self.live_on()

    def finish_job(self):
        """As time passes."""
        if self.is_working:
            order, before = self.job(), self.live()
            self.world.oracle.job_began(self)
            outcome = self.work()
            self.is_working = False
            self.world.oracle.job_ended(self, order, outcome.failure and outcome.failure.cause, before)
