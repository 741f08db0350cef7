import errno
import json
import os
import re
import signal
from unittest import mock

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._agent import black_box
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import power, sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._builders.trtexec import TrtexecBuilder
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.codec import digest_value
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Check, Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import Platform, key_parts
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Stopped
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import preflight
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.main import main
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps.timing_cache import TimingCache
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.journal import Journal
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import digests, systemd
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.files import locked

from tests.unit.parsers.server import serving


class Reset(BaseException):
    pass


def interrupt(device, job, files, error, reason="BCCPLEXWDT", reboot=True):
    def die(argv):
        raise error

    device.on_build = die
    with pytest.raises(error):
        device.work(job, files)
    device.on_build, device.reset_reason = lambda argv: None, reason
    device.boot += "+" * reboot


def causes(device):
    return [attempt.cause or attempt.outcome for attempt in Journal(device.store).attempts]


@pytest.mark.parametrize(
    ("error", "reason", "reboot", "cause"),
    [
        (Reset, None, False, "killed"),
        (Stopped, None, False, "killed"),
        (Stopped, "MAINSWRST", True, "shutdown"),
        (Stopped, "SYS_RESET_N", True, "shutdown"),
        (Reset, "SYS_RESET_N", True, "power_loss"),
        (Reset, "MAINSWRST", True, "power_loss"),
        (Reset, "BCCPLEXWDT", True, "hard_reset"),
        (Reset, "SW_MAIN", True, "power_loss"),
        (Reset, "BCCPLEX_WDT_POR", True, "hard_reset"),
        (Reset, None, True, "hard_reset"),
    ],
)
def test_interruptions_are_told_apart(device, error, reason, reboot, cause):
    job = device.job(device.model("a", "a1"))
    files = device.submit(job)
    interrupt(device, job, files, error, reason, reboot)
    result = device.work(job, files)
    assert causes(device) == [cause, "built"]
    assert result.survey.engines["a"].degraded == (cause == "hard_reset")


def test_a_truncated_journal_keeps_every_whole_entry(device):
    job = device.job(device.model("a", "a1"))
    files = device.submit(job)
    interrupt(device, job, files, Reset)
    device.work(job, files)
    whole = device.store.journal.read_bytes()
    ends = [index for index, byte in enumerate(whole + b"\n") if byte == 10][1:]
    for length in range(0, len(whole), 37):
        device.store.journal.write_bytes(whole[:length] + b"\0\0\0")
        complete = sum(end < length for end in ends)
        assert causes(device) == [[], ["running"], ["hard_reset"], ["hard_reset", "running"]][complete]
    assert device.run(device.job(device.model("a", "a2"))).failure is None
    assert causes(device)[0] == "hard_reset"


def test_a_command_that_reset_the_board_is_tried_again_only_after_a_change(device):
    def levels(job):
        used = []
        device.on_build = lambda argv: used.append("--builderOptimizationLevel=0" in argv)
        device.run(job)
        return ["zero" if zero else "default" for zero in used]

    job = device.job(device.model("a", "a1"))
    interrupt(device, job, device.submit(job), Reset)
    assert levels(device.job(device.model("renamed", "a1", optimization_level=3))) == ["zero"]
    assert levels(device.job(device.model("a", "a2"), absent=["renamed"])) == ["default"]
    assert levels(job) == ["zero"]
    assert levels(job) == []
    assert levels(device.job(*job.models, retry=True)) == ["default"]


def test_resets_are_counted_over_all_models_and_end_in_quarantine(device):
    for name in "abc":
        job = device.job(device.model(name, name))
        interrupt(device, job, device.submit(job), Reset)
    result = device.run(device.job(device.model("d", "d")))
    assert (result.failure.cause, device.builds) == ("quarantined", ["a", "b", "c"])

    assert device.run(device.job(device.model("d", "d"), retry=True)).built == ["d"]


def test_engines_switch_together_and_a_proven_one_is_not_built_twice(device):
    device.run(device.job(device.model("a", "a1"), device.model("b", "b1")))
    job = device.job(device.model("a", "a2"), device.model("b", "b2"))
    device.on_build = lambda argv: (
        "b.engine" in argv[2] and "[E] Plugin not found, are the plugin name and version correct?"
    )
    failure = device.run(job).failure
    assert (failure.cause, device.live()) == ("unsupported_op", {"a": "a1", "b": "b1"})
    assert "[E] Plugin not found" in failure.message
    device.on_build = lambda argv: None
    assert device.run(job).built == ["a", "b"]
    assert (device.live(), device.builds) == ({"a": "a2", "b": "b2"}, ["a", "b", "a", "b", "b"])


def test_a_disk_that_fills_during_the_build_is_named(device):
    def fill(argv):
        raise OSError(errno.ENOSPC, "No space left on device")

    device.run(device.job(device.model("a", "a1")))
    device.on_build = fill
    assert device.run(device.job(device.model("a", "a2"))).failure.cause == "disk_full"
    assert device.live() == {"a": "a1"}


def test_an_earlier_release_is_built_again_from_the_store_for_a_new_tensorrt(device):
    a1, a2, b1, b2 = (device.model(content[0], content) for content in ("a1", "a2", "b1", "b2"))
    device.run(device.release(a1, b1))
    device.run(device.release(a2, b1))
    device.run(device.rollback())
    device.version = "10.7.0.23"
    assert device.run(device.release(b2, kept=[a1])).built == ["a", "b"]
    assert device.live() == {"a": "a1", "b": "b2"}


def test_a_first_release_that_is_unhealthy_gives_back_the_file_it_displaced(device):
    theirs = device.directory / "a.plan"
    theirs.write_text("the application's own")
    job = device.job(device.model("a", "a1", ["a.plan"]), health_command=["false"], health_timeout=1)
    assert device.run(job).failure.cause == "health"
    assert (device.live(), theirs.read_text()) == ({}, "the application's own")
    assert (device.run(job).failure.cause, device.builds) == ("rejected", ["a"])
    assert device.run(device.job(*job.models, health_command=["true"])).failure is None


def test_publishing_follows_no_link(device):
    precious = device.directory / "precious"
    precious.write_text("keep")
    (device.directory / "a.plan").symlink_to(precious)
    (device.directory / "linked").symlink_to(device.directory)
    device.run(device.job(device.model("a", "a1", ["a.plan"])))
    assert (precious.read_text(), os.readlink(device.directory / "a.plan.displaced-1")) == ("keep", str(precious))
    result = device.run(device.job(device.model("a", "a2", ["linked/b.plan"])))
    assert (result.failure.cause, device.live()) == ("publish", {"a": "a1"})
    assert not (device.directory / "b.plan").exists()


def test_the_boot_unit_does_not_wait_for_a_job_that_the_controller_resumed_first(device, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    job = device.job(device.model("a", "a1"))
    interrupt(device, job, device.submit(job), Reset)
    with locked(device.store.worker_lock):
        main(["boot", str(device.store.root)])
    assert causes(device) == ["running"]
    main(["boot", str(device.store.root)])
    assert (causes(device), device.builds) == (["hard_reset"], ["a"])


def test_unused_files_and_old_releases_are_pruned(device):
    models = [device.model("a", f"a{version}") for version in range(4)]
    theirs = device.store.create().root / ".notes.tmp"
    theirs.touch()
    for model in models:
        device.run(device.job(model))
    assert theirs.exists()
    assert sorted(path.name for path in device.store.releases.iterdir()) == ["000003", "000004"]
    assert {path.name for path in device.store.files.iterdir()} == {models[2].onnx, models[3].onnx}


def test_with_nothing_to_do_no_file_is_read_again_unless_a_deep_check_is_asked(device, monkeypatch):
    job, read = device.job(device.model("a", "a1", ["a.plan"])), []
    device.run(job)
    monkeypatch.setattr(
        digests, "digest_file", lambda path, real=digests.digest_file: read.append(path.name) or real(path)
    )
    assert (device.survey(job).maintenance, read) == ([], [])
    device.survey(device.job(*job.models, deep_check=True))
    assert read == ["a.engine", "a.plan"]


def test_the_black_box_is_bounded_and_keeps_its_peaks(device, monkeypatch):
    watts = iter([9000, *[5000] * 999])
    monkeypatch.setattr(black_box, "take_sample", lambda seconds, before: {"seconds": seconds, "power_mw": next(watts)})
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    box = black_box.BlackBox(device.store.create(), 7)
    for _ in range(1000):
        box.sample()
    found = black_box.read_black_box(device.store, 7)
    assert (found["peaks"], len(found["samples"])) == ({"power_mw": 9000}, 60)
    assert len(device.store.black_box.read_text().splitlines()) < 310
    assert black_box.read_black_box(device.store, 8)["samples"] == []


def test_the_key_is_that_of_format_1_and_ignores_what_does_not_go_into_an_engine():
    """If this digest changes, every engine in the field is rebuilt."""
    platform = Platform("trtexec", "10.3.0.30", "orin-nano-8gb", "8.7", "240")
    settings = BuildSettings(precision="fp16", profiles=[{"x": {"min": [1], "opt": [2], "max": [3]}}])
    model = Model("a", "0" * 64, settings)
    assert json.dumps(key_parts(model, platform), sort_keys=True) == (
        '{"builder": "trtexec", "compute_capability": "8.7", "gpu_mask": "240", "module": "orin-nano-8gb", '
        f'"onnx": "{"0" * 64}", "settings": {{"precision": "fp16", "profiles": '
        '[{"x": {"max": [3], "min": [1], "opt": [2]}}]}, "version": "10.3.0.30"}'
    )
    other = model.replace(name="b", check=Check(compare=True), publish=["/a"], fallbacks=[BuildSettings()])
    assert digest_value(key_parts(other, platform)) == digest_value(key_parts(model, platform))
    assert key_parts(model, platform._replace(gpu_mask="252")) != key_parts(model, platform)


def test_another_calibration_cache_makes_another_engine(device):
    model = device.model("a", "a1", precision="int8")
    first, second = (model.replace(calibration_cache=device.model("", ranges).onnx) for ranges in ("narrow", "wide"))
    device.run(device.job(first))
    assert device.survey(device.job(second)).work == ["a: the calibration cache changed"]
    assert device.run(device.job(second)).built == ["a"]
    assert device.release(first).release.digest != device.release(second).release.digest


def test_what_a_later_release_added_to_the_files_is_kept(device, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    store, job = device.store, device.job(device.model("a", "a1", ["a.plan"]))
    interrupt(device, job, device.submit(job), Reset)
    device.run(job)

    def with_news(text):
        return re.sub(r'\{"(id|builder|pending|previous|sha256|name|optimization_level)"', r'{"news": 1, "\1"', text)

    files = [store.journal, store.options, store.state, *store.current.glob("*.json")]
    for path in files:
        path.write_text(with_news(path.read_text()).replace('"parts": {"news": 1, ', '"parts": {'))
    store.journal.write_text(store.journal.read_text().replace('"built"', '"built_anew"'))

    main(["boot", str(store.root)])
    assert (causes(device), device.survey(job).resets) == (["hard_reset", "built_anew"], 1)
    assert not device.survey(job).work
    assert device.run(device.job(*job.models, partial=True)).built == []
    Journal(store).forgive(before_job=9)
    assert json.loads(store.journal.read_text().splitlines()[-1])["news"] == 1
    manifest = json.loads((store.current / "manifest.json").read_text())
    assert (manifest["news"], manifest["engines"]["a"]["news"], json.loads(store.state.read_text())["news"]) == (
        1,
        1,
        1,
    )


def test_a_release_number_is_never_used_again(device):
    for content in ("a1", "a2"):
        device.run(device.job(device.model("a", content)))
    device.run(device.rollback())
    assert device.run(device.job(device.model("a", "a3"))).survey.release == "000003"


def test_the_oldest_timing_caches_go_first_whatever_the_clock_says(device):
    store, names = device.store.create(), []
    for minor in range(12):
        cache = TimingCache(store, Platform("trtexec", f"10.{minor}", None, None, None), device.directory)
        cache.path.write_text(str(minor))
        cache.keep()
        names.append(str(minor))
        for path in store.timing.iterdir():  # so that each new file is the earliest by the clock
            os.utime(path, (0, path.stat().st_mtime + 1000))
    assert {path.read_text() for path in store.timing.iterdir()} == set(names[-5:])


def test_a_changed_check_proves_the_engine_again_and_builds_nothing(device, monkeypatch):
    proven = []
    monkeypatch.setattr(TrtexecBuilder, "prove", lambda self, record, work: proven.append(work.model.check) or record)
    checks = [Check(compare=True), Check(compare=True, max_relative_error=0.01)]
    for check in (checks[0], *checks, checks[1]):
        device.run(device.job(device.model("a", "a1").replace(check=check), verify=True))
    assert (proven, device.builds) == (checks, ["a"])


def test_an_engine_tuned_for_another_gpu_mask_is_outdated(device, monkeypatch):
    job = device.job(device.model("a", "a1"))
    monkeypatch.setattr(power, "read_gpu_mask", lambda: "240")
    device.run(job)
    monkeypatch.setattr(power, "read_gpu_mask", lambda: "252")
    found = device.survey(job)
    assert found.work == ["a: the GPU's power-gating mask changed from 240 to 252"]
    assert found.engines["a"].state == "outdated"


@pytest.mark.parametrize(
    ("stored", "now", "builds"),
    [
        ("gpu_pg_mask_param=512", "512", 0),
        ("gpu_pg_mask_param=4294967295", "512", 0),
        ("gpu_pg_mask_param=512", "17353", 1),
    ],
)
def test_thors_mask_as_the_first_release_stored_it_rebuilds_only_if_it_has_changed(
    device, monkeypatch, stored, now, builds
):
    jobs = [device.job(device.model("a", version)) for version in ("a1", "a2")]
    monkeypatch.setattr(power, "read_gpu_mask", lambda: stored)
    for job in jobs:
        device.run(job)
    monkeypatch.setattr(power, "read_gpu_mask", lambda: now)
    assert len(device.survey(jobs[1]).work) == builds
    device.run(jobs[0])
    assert (device.live(), len(device.builds)) == ({"a": "a1"}, 2 + builds)


def test_a_download_and_the_wait_to_cool_come_before_any_service_is_stopped(device, monkeypatch):
    order = []
    monkeypatch.setattr(sensors, "temperatures", lambda: {"gpu": 60 if "cooling" in order else 99})
    monkeypatch.setattr(preflight, "time", mock.Mock(monotonic=lambda: 0, sleep=lambda _: order.append("cooling")))
    monkeypatch.setattr(systemd, "is_running", lambda name: "stop" not in order)
    monkeypatch.setattr(systemd, "control", lambda verb, names, **how: names and order.append(verb))
    with serving(b"weights") as server:
        server.requests = mock.Mock(append=lambda headers: order.append("download"))
        model = device.model("m", "weights").replace(url=server.url)
        files = device.submit(job := device.job(model, stop_services=["app"]))
        (device.store.files / model.onnx).unlink()
        assert not device.work(job, files).failure
    assert order == ["download", "cooling", "stop", "start"]
