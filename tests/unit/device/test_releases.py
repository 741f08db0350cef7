"""What is ordered, what is kept and what has failed its health check decide what is live."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.clock import set_clock
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.releases import point_current


def versions(device, *contents, **options):
    """Declare, one after the other, models such as "a1 b1". Each is named by its letter, and labelled by its digit."""
    for each in contents:
        result = device.run(declare(device, each, **options))
    return result


def models(device, contents):
    return [device.model(each[0], each, label=f"v{each[1:]}") for each in contents.split()]


def declare(device, contents, **options):
    return device.job(*models(device, contents), **options)


def release(device, brought, kept="", **options):
    return device.release(*models(device, brought), kept=models(device, kept), **options)


def history(device):
    return [(each.reason, " ".join(each.versions.values())) for each in device.survey(device.job()).history]


def test_a_version_is_the_label_or_the_start_of_the_digest_and_a_new_label_builds_and_restarts_nothing(device):
    model = device.model("a", "a1")
    assert device.run(device.job(model)).survey.versions == {"a": model.onnx[:12]}
    job = device.job(model.replace(label="2026.12"), health_command=["false"])
    assert device.survey(job).work == [f"a: version changed from {model.onnx[:12]} to 2026.12"]
    after = device.run(job).survey
    assert (after.versions, after.release, after.work, device.builds) == ({"a": "2026.12"}, "000001", [], ["a"])
    assert history(device) == [("rebuild", model.onnx[:12]), ("relabel", "2026.12")]


def test_a_version_that_is_kept_goes_live_with_no_build(device):
    result = versions(device, "a1 b1", "a2 b2", "a1 b2")
    assert (device.live(), device.builds, result.built) == ({"a": "a1", "b": "b2"}, list("abab"), [])


def test_a_kept_engine_that_is_damaged_is_built_again(device):
    versions(device, "a1", "a2")
    (device.store.releases / "000001" / "a.engine").write_text("rot")
    assert (versions(device, "a1").built, device.live()) == (["a"], {"a": "a1"})


def test_a_rollback_keeps_what_it_leaves_and_a_second_one_does_nothing(device):
    versions(device, "a1", "a2", "a3", keep_releases=3)
    back = device.going_back(device.rollback().release, keep_releases=3)
    after = device.run(back).survey
    assert (device.live(), after.kept) == ({"a": "a2"}, {"a": ["v2", "v3", "v1"]})
    assert [each.versions["a"] for each in after.releases] == ["v2", "v3", "v1"]
    assert device.survey(back).work == []
    assert device.run(back).survey.history == after.history


def test_what_was_rolled_back_is_reported_until_it_is_ordered_again(device):
    versions(device, "a1 b1", "a2 b2")
    assert [each.versions for each in device.run(device.rollback()).survey.rolled_back] == [{"a": "v2", "b": "v2"}]
    assert device.survey(declare(device, "a2 b1")).rejected == []
    result = versions(device, "a2 b1")
    assert (result.built, device.live()) == ([], {"a": "a2", "b": "b1"})
    assert [each.versions for each in result.survey.rolled_back] == [{"b": "v2"}]


def test_a_rollback_takes_each_model_from_the_release_that_has_it(device):
    versions(device, "a1 b1", "a2 b2")
    assert device.run(device.rollback(a="v1")).built == []
    assert device.live() == {"a": "a1", "b": "b2"}
    device.run(device.rollback(a="v2"))
    assert (device.live(), device.survey(declare(device, "a2 b2")).reasons) == ({"a": "a2", "b": "b2"}, [])


def test_a_rollback_to_a_version_that_is_not_kept_changes_no_model(device):
    versions(device, "a1 b1", "a2 b2")
    back = device.going_back(release(device, "a9 b1").release)
    found = device.survey(back)
    assert (found.lacking, [each.cause for each in found.blockers]) == (["a"], ["no_previous_release"])
    assert "a v9 is not kept on this device (it has v2, v1)" in device.run(back).failure.message
    assert device.live() == {"a": "a2", "b": "b2"}


def test_a_rollback_builds_nothing_though_a_model_that_stays_is_damaged(device):
    versions(device, "a1 b1", "a2 b1")
    (device.store.current / "b.engine").write_text("rot")
    result = device.run(device.rollback())
    assert (result.failure, device.live()["a"], device.builds) == (None, "a1", list("aba"))
    assert (result.survey.lacking, result.survey.needs_repair) == (["b"], True)


def test_nothing_outside_a_release_stays_live(device):
    device.run(device.job(device.model("a", "a1", label="v1"), device.model("b", "b1", ["b.plan"])))
    order = release(device, "c1", kept="a1")
    assert device.survey(order).work == ["c: not built yet", "b: it is not in the release"]
    after = device.run(order).survey
    assert (device.live(), device.copy("b.plan"), after.work) == ({"a": "a1", "c": "c1"}, None, [])
    assert after.releases[0] == order.release.replace(tensorrt=device.version)
    device.run(device.going_back(Release()))
    assert device.live() == {}


def test_a_release_that_lacks_a_model_builds_and_switches_none(device):
    versions(device, "a1 b1")
    assert device.run(release(device, "a2", kept="b2")).failure.cause == "no_previous_release"
    assert (device.live(), device.builds) == ({"a": "a1", "b": "b1"}, ["a", "b"])


def test_a_kept_engine_that_a_release_names_is_built_again_but_not_by_a_rollback(device):
    versions(device, "a1", "a2")
    (device.store.releases / "000001" / "a.engine").write_text("rot")
    assert device.run(device.rollback()).failure.cause == "invalid_release"
    assert device.run(release(device, "", kept="a1", action="repair")).built == ["a"]
    assert device.live() == {"a": "a1"}


def test_a_repair_is_no_change_and_does_not_push_out_the_release_before(device):
    versions(device, "a1", "a2")
    (device.store.current / "a.engine").write_text("rot")
    versions(device, "a2")
    device.run(device.rollback())
    assert history(device) == [("rebuild", "v1"), ("rebuild", "v2"), ("repair", "v2"), ("rollback", "v1")]


def test_a_forced_build_is_rolled_back_by_its_engines_digest_and_that_rejects_nothing(device):
    versions(device, "a1", "a2")
    engine = (device.store.current / "a.engine").read_text()
    forced = versions(device, "a2", force=True).survey.history[-1]
    assert (forced.reason, device.survey(device.rollback()).work) == ("rebuild", [])
    after = device.run(device.rollback().replace(engines={"a": forced.changes["a"].before.engine})).survey
    assert ((device.store.current / "a.engine").read_text(), after.rolled_back) == (engine, [])


def test_a_release_that_failed_its_health_check_is_not_kept_and_is_refused_until_a_retry(device):
    versions(device, "a1", "a2")
    check = {"health_command": ["test", "-e", str(device.directory / "well")], "health_timeout": 1}
    result = device.run(release(device, "a3", **check))
    assert (result.failure.cause, result.survey.kept) == ("health", {"a": ["v2", "v1"]})
    assert history(device)[-2:] == [("rebuild", "v3"), ("health", "v2")]

    (device.directory / "well").touch()
    assert device.run(release(device, "a2", action="repair", **check)).failure is None
    assert device.run(release(device, "a3 b1", **check)).failure.cause == "rejected"
    assert (device.live(), device.builds) == ({"a": "a2"}, list("aaa"))
    assert device.run(release(device, "a3", retry=True, **check)).survey.rejected == []
    assert device.live() == {"a": "a3"}


def test_a_failed_health_check_does_not_undo_a_rollback(device):
    versions(device, "a1", "a2")
    back = device.going_back(device.rollback().release, health_command=["false"], health_timeout=1)
    assert device.run(back).failure.message.startswith("The earlier version is live, but: The health check failed")
    assert device.live() == {"a": "a1"}


def test_a_switch_has_the_controllers_time_whatever_the_device_thinks(device, monkeypatch):
    monkeypatch.setattr(sensors, "seconds_since_boot", lambda: 100)
    set_clock(device.store.create(), 86400 * 365)
    monkeypatch.setattr(sensors, "seconds_since_boot", lambda: 190)
    assert versions(device, "a1").survey.history[0].time == "1971-01-01T00:01:30Z"


def test_staging_switches_nothing_and_activating_builds_nothing(device):
    device.run(device.job(device.model("a", "a1", ["a.plan"]), device.model("b", "b1")))
    wanted = {"absent": ["b"], "health_command": ["true"]}
    model = device.model("a", "a2", ["moved.plan"])
    assert device.run(device.job(model, action="activate", **wanted)).failure.cause == "not_staged"

    staged = device.run(device.job(model, action="stage", **wanted))
    assert (staged.built, staged.survey.staged, staged.survey.work) == (["a"], True, [])
    assert (device.live(), device.copy("a.plan"), device.copy("moved.plan")) == ({"a": "a1", "b": "b1"}, "a1", None)

    active = device.run(device.job(model, action="activate", **wanted))
    assert (active.built, active.survey.staged, active.survey.reasons) == ([], False, [])
    assert (device.live(), device.copy("a.plan"), device.copy("moved.plan")) == ({"a": "a2"}, None, "a2")
    assert (device.builds, history(device)[-1][0]) == (list("aba"), "activate")


def test_what_is_staged_outlasts_a_rollback_and_other_models_but_not_a_new_tensorrt(device):
    versions(device, "a1 b1", "a1 b2")
    versions(device, "a2", "b3", action="stage", partial=True)
    device.run(device.rollback())
    assert device.survey(declare(device, "a2 b3")).staged
    device.version = "10.7.0.23"
    assert versions(device, "a2 b3", action="activate").failure.cause == "not_staged"


def test_a_forced_build_and_a_label_can_be_staged_too(device):
    versions(device, "a1")
    engine, relabelled = (device.store.current / "a.engine").read_text(), device.model("a", "a1", label="new")
    assert device.run(device.job(relabelled, action="stage")).survey.versions == {"a": "v1"}
    assert device.run(device.job(relabelled, action="stage", force=True)).survey.staged
    assert (device.store.current / "a.engine").read_text() == engine
    assert device.run(device.job(relabelled, action="activate", force=True)).survey.versions == {"a": "new"}
    assert ((device.store.current / "a.engine").read_text() != engine, device.builds) == (True, ["a", "a"])


def test_companions_switch_publish_and_roll_back_with_the_engine_and_build_nothing(device):
    def labels(name="labels.txt"):
        path = device.store.current / "a.files" / name
        return path.read_text() if path.exists() else None, device.copy("app/labels")

    device.run(device.job(device.model("a", "a1", files=[("labels.txt", "cat", "app/labels")])))
    changed = device.job(device.model("a", "a1", files=[("labels.txt", "dog", "app/labels")]))
    assert device.survey(changed).work == ["a: files changed"]
    device.run(changed)
    assert (labels(), device.builds) == (("dog", "dog"), ["a"])
    device.run(device.rollback())
    assert labels() == ("cat", "cat")

    for files, expected in (([("new.txt", "fox", "app/labels")], ("fox", "fox")), ([], (None, None))):
        device.run(device.job(device.model("a", f"a{len(files)}+", files=files)))
        assert labels("new.txt") == expected
        device.run(device.rollback())
        assert labels() == ("cat", "cat")


@pytest.mark.parametrize("harm", [lambda path: path.write_text("rot"), lambda path: path.unlink()])
def test_a_damaged_companion_is_put_right_with_no_switch(device, harm):
    job = device.job(device.model("a", "a1", files=[("labels.txt", "cat")]))
    device.run(job)
    harm(device.store.current / "a.files" / "labels.txt")
    assert device.survey(job).work == ["a: its file labels.txt is missing or was overwritten"]
    assert device.run(job).survey.release == "000001"
    assert (device.store.current / "a.files" / "labels.txt").read_text() == "cat"


@pytest.mark.parametrize("partial", [False, True])
def test_a_release_is_staged_with_the_models_that_it_takes_from_the_store(device, partial):
    versions(device, "a1 b1", "a2 b2")
    versions(device, "c1", action="stage", partial=True)
    after = device.run(release(device, "a3", kept="b1", action="stage", partial=partial)).survey
    assert (after.staged, after.work, device.live()) == (True, [], {"a": "a2", "b": "b2"})
    assert device.run(release(device, "a3", kept="b1", action="activate")).built == []
    assert device.live() == {"a": "a3", "b": "b1"}


def test_the_history_shows_a_link_that_was_moved_by_hand_and_never_runs_backwards(device):
    set_clock(device.store.create(), 2000)
    versions(device, "a1", "a2")
    point_current(device.store, "000001")
    set_clock(device.store, 1000)
    times = [each.time for each in versions(device, "a2").survey.history]
    assert (history(device)[2:], times) == ([("unknown", "v1"), ("rebuild", "v2")], sorted(times))


def test_a_rollback_to_the_engines_of_another_tensorrt_is_refused(device):
    versions(device, "a1")
    device.version = "10.7.0.23"
    after = versions(device, "a2").survey
    assert [each.tensorrt for each in after.releases] == ["10.7.0.23", "10.3.0.30"]
    failure = device.run(device.rollback()).failure
    assert (failure.cause, device.live()) == ("invalid_release", {"a": "a2"})
    assert "TensorRT changed from 10.3.0.30 to 10.7.0.23" in failure.message
