"""The loaded services, and the order in which their start jobs run."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from . import unit_files
from .processes import changed
from .service import Service
from .timer import Timer
from .unit_files import BadUnit, Definition

_services: dict[str, Service] = {}
# By the property that lists them, the setting of the units that stop when this one is stopped.
_STOPPING_ALONG = {"RequiredBy": "Requires", "BoundBy": "BindsTo", "ConsistsOf": "PartOf"}


class Refused(Exception):
    pass


def _idle(service: Service) -> bool:
    return not service.job and (service.state == "inactive" or (service.state == "failed" and service.collect))


def _load(name: str) -> Definition | None:
    path = unit_files.find(name)
    if path is None:
        return None
    if os.path.realpath(path) == os.devnull:
        raise Refused(f"Unit {name} is masked.")
    try:
        return unit_files.load(name, path)
    except BadUnit as error:
        raise Refused(f"Unit {name} has a bad unit file setting: {error}") from None


def _lookup(name: str) -> Service | None:
    """As in systemd, a unit that runs or is enabled keeps its definition until daemon-reload; others are forgotten."""
    with changed:
        if name in _services and _idle(_services[name]) and not unit_files.links(name):
            del _services[name]
        if name not in _services and (definition := _load(name)):
            _services[name] = Timer(definition, _trigger) if name.endswith(".timer") else Service(definition)
            for warning in definition.warnings:
                _services[name].log(warning)
        return _services.get(name)


def _require(name: str, problem: str = "not found") -> Service:
    service = _lookup(name)
    if service is None:
        raise Refused(f"Unit {name} {problem}.")
    return service


def _blockers(service: Service) -> list[Service]:
    after = service.definition.words("After")
    pending = [other for other in _services.values() if other.job and other is not service]
    return [other for other in pending if other.name in after or service.name in other.definition.words("Before")]


def _in_cycle(service: Service) -> bool:
    seen: list[Service] = []
    todo = _blockers(service)
    while todo:
        if (other := todo.pop()) not in seen:
            seen.append(other)
            todo += _blockers(other)
    return service in seen


def _naming(name: str, *settings: str) -> list[Service]:
    with changed:
        return [other for other in _services.values() if any(name in other.definition.words(key) for key in settings)]


def _stop_with_dependents(service: Service) -> list[Service]:
    """Returns the dependents that were running."""
    stopping = [service]
    for unit in stopping:  # it grows
        stopping += [other for other in _naming(unit.name, *_STOPPING_ALONG.values()) if other not in stopping]
    running = [other for other in stopping[1:] if other.state in ("active", "activating")]
    for unit in reversed(stopping):
        unit.stop()
    return running


def _run_job(service: Service, required: list[Service]) -> None:
    with changed:
        if _in_cycle(service):
            service.log("Job deleted to break ordering cycle.")
            service.result = "dependency"
            service.enter("inactive")
            return
        changed.wait_for(lambda: service.stopping or not _blockers(service))
        if service.stopping or any(other.state == "failed" for other in required):
            service.result = "canceled" if service.stopping else "dependency"
            service.enter("inactive")
            return
    service.run()
    for bound in [] if service.stopping else _naming(service.name, "BindsTo"):
        _stop_with_dependents(bound)


def _enqueue(service: Service) -> None:
    with changed:
        changed.wait_for(lambda: service.state != "deactivating")
        if service.job or service.state in ("active", "activating"):
            return
        needed = [*service.definition.words("Requires"), *service.definition.words("BindsTo")]
        names = [name for name in needed if name.endswith(".service")]
        required = [_require(name) for name in names]
        wanted = [other for name in service.definition.words("Wants") if (other := _lookup(name))]
        service.job, service.stopping, service.result = True, False, "success"
        for other in required + wanted:
            _enqueue(other)
        threading.Thread(target=_run_job, args=(service, required), daemon=True).start()


def start(name: str, block: bool = True) -> None:
    with changed:
        service = _require(name)
        _enqueue(service)
        if block:
            changed.wait_for(lambda: not service.job)
            # A simple service has started once it is forked, whatever becomes of it.
            forked = service.definition.value("Type", "simple") == "simple" and not service.definition.commands(
                "ExecStartPre"
            )
            never_ran = service.result in ("canceled", "dependency", "start-limit-hit")
            if never_ran or (service.result != "success" and not forked):
                raise Refused(f"Job for {name} failed with result '{service.result}'.")


def _trigger(name: str) -> None:
    """For a timer, which can be stopped while the service runs."""
    with changed, suppress(Refused):
        service, timer = _require(name), _services[name.removesuffix(".service") + ".timer"]
        _enqueue(service)
        changed.wait_for(lambda: timer.stopping or (not service.job and service.state in ("inactive", "failed")))


def stop(name: str, block: bool = True) -> None:
    service = _require(name, "not loaded")
    if block:
        _stop_with_dependents(service)
    else:
        threading.Thread(target=stop, args=(name,), daemon=True).start()


def restart(name: str, block: bool = True) -> None:
    service = _require(name)
    if block:
        dependents = _stop_with_dependents(service)
        start(name)
        for dependent in dependents:
            start(dependent.name, block=False)
    else:
        threading.Thread(target=restart, args=(name,), daemon=True).start()


def try_restart(name: str, block: bool = True) -> None:
    if _require(name).state in ("active", "activating"):
        restart(name, block)


def run_transient(name: str, argv: list[str], settings: list[list[str]], collect: bool, block: bool) -> None:
    definition = Definition(name)
    definition.argv = argv
    for key, value in settings:
        definition.add(key, value)
    with changed:
        if _lookup(name):
            raise Refused(f"Unit {name} already exists.")
        try:
            definition.validate()
        except BadUnit as error:
            raise Refused(str(error)) from None
        service = _services[name] = Service(definition, collect=collect)
        _enqueue(service)
        start(name, block)


def _ordered_before(service: Service) -> str:
    """systemd tells each ordering from both its ends."""
    later = [name for name, other in _services.items() if service.name in other.definition.words("After")]
    return " ".join(sorted({*service.definition.words("Before"), *later}))


def show(name: str) -> dict[str, str]:
    try:
        service = _lookup(name)
        load_state = "loaded" if service else "not-found"
    except Refused as refusal:
        service, load_state = None, "masked" if str(refusal).endswith("masked.") else "bad-setting"
    service = service or Service(Definition(name))
    sub_states = {"active": "running" if service.main_pid else "exited", "activating": "start", "inactive": "dead"}
    return {
        "Id": name,
        "Description": service.definition.value("Description", name),
        "LoadState": load_state,
        "ActiveState": service.state,
        "SubState": sub_states.get(service.state, service.state),
        "Result": service.result,
        "NRestarts": str(service.restarts),
        "Before": _ordered_before(service),
        **{shown: " ".join(other.name for other in _naming(name, key)) for shown, key in _STOPPING_ALONG.items()},
        "MainPID": str(service.main_pid),
        "Type": service.definition.value("Type", "simple"),
        "RemainAfterExit": "yes" if service.remains_after_exit else "no",
        "ExecMainStatus": str(abs(service.status)),
        "ExecMainStartTimestampMonotonic": str(service.main_started),
        "ExecMainExitTimestampMonotonic": str(service.main_ended),
        "ActiveExitTimestampMonotonic": str(service.left_active),
    }


def reset_failed(name: str = "") -> None:
    with changed:
        for service in [_require(name, "not loaded")] if name else _services.values():
            service.starts.clear()
            service.restarts = 0
            if service.state == "failed":
                service.state, service.result = "inactive", "success"


def reload() -> None:
    with changed:
        for name, service in list(_services.items()):
            if _idle(service):
                del _services[name]
            elif not service.definition.argv:
                try:
                    service.definition = _load(name) or service.definition
                except Refused as refusal:
                    service.log(str(refusal))


def start_enabled() -> list[str]:
    """Queue every enabled unit before any runs, so that their order holds. Returns what could not be queued."""
    problems = []
    with changed:
        for link in unit_files.links():
            try:
                _enqueue(_require(os.path.basename(link)))
            except Refused as refusal:
                problems.append(str(refusal))
    return problems


def stop_all(seconds: float) -> None:
    stops = [threading.Thread(target=service.stop, daemon=True) for service in list(_services.values())]
    for thread in stops:
        thread.start()
    for thread in stops:
        thread.join(seconds)
