"""What is declared, what is kept and what is rejected decide what is live."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._board import sensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import Ground, Rejection
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import identity
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.clock import set_clock
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.releases import point_current


def versions(device, *contents, **options):
    """Declare, one after the other, models such as "a1 b1". Each is named by its letter, and labelled by its digit."""
    for each in contents:
        result = device.run(declare(device, each, **options))
    return result


def declare(device, contents, **options):
    return device.job(*(device.model(each[0], each, label=f"v{each[1:]}") for each in contents.split()), **options)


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
    after = device.run(device.rollback().replace(options=device.job(keep_releases=3).options)).survey
    assert (device.live(), after.kept) == ({"a": "a2"}, {"a": ["v2", "v3", "v1"]})
    assert device.survey(device.rollback()).work == []
    assert (versions(device, "a3").built, device.live()) == ([], {"a": "a2"})
    assert (versions(device, "a3", retry=True).built, device.live()) == ([], {"a": "a3"})


def test_a_change_of_one_model_does_not_bring_back_another_that_was_rolled_back(device):
    versions(device, "a1 b1", "a2 b2")
    device.run(device.rollback())
    after = versions(device, "a2 b3").survey
    assert device.live() == {"a": "a1", "b": "b3"}
    assert [each.message.partition(". ")[0] for each in after.rejected] == [
        "The release with a v2 was rolled back and stays rejected"
    ]
    versions(device, "a1 b3", "a2 b3")
    assert device.live() == {"a": "a1", "b": "b3"}


def test_a_rollback_to_a_version_moves_that_model_alone_and_lifts_its_rejection(device):
    versions(device, "a1 b1", "a2 b2")
    device.run(device.rollback(a="v1"))
    assert device.live() == {"a": "a1", "b": "b2"}
    device.run(device.rollback(a=device.model("a", "a2").onnx[:8]))
    assert (device.live(), device.survey(declare(device, "a2 b2")).reasons) == ({"a": "a2", "b": "b2"}, [])
    assert "a v9 is not kept on this device (it has v2, v1)" in device.run(device.rollback(a="v9")).failure.message


def test_a_rollback_does_not_undo_a_release_that_its_operator_never_saw(device):
    versions(device, "a1", "a2", keep_releases=3)
    planned = device.rollback()
    versions(device, "a3", keep_releases=3)
    assert (device.run(planned).failure.cause, device.live()) == ("changed_meanwhile", {"a": "a3"})


def test_the_first_release_cannot_be_rolled_back(device):
    versions(device, "a1")
    assert (device.run(device.rollback()).failure.cause, device.live()) == ("no_previous_release", {"a": "a1"})


def test_a_repair_is_no_change_and_does_not_push_out_the_release_before(device):
    versions(device, "a1", "a2")
    (device.store.current / "a.engine").write_text("rot")
    versions(device, "a2")
    device.run(device.rollback())
    assert history(device) == [("rebuild", "v1"), ("rebuild", "v2"), ("repair", "v2"), ("rollback", "v1")]


def test_a_forced_build_is_a_change_and_its_rollback_rejects_nothing(device):
    versions(device, "a1", "a2")
    engine = (device.store.current / "a.engine").read_text()
    versions(device, "a2", force=True)
    device.run(device.rollback())
    assert (device.store.current / "a.engine").read_text() == engine
    assert device.survey(declare(device, "a2")).reasons == []


def test_after_a_failed_health_check_there_is_nothing_left_to_undo(device):
    versions(device, "a1", "a2")
    assert versions(device, "a3", health_command=["false"], health_timeout=1).failure.cause == "health"
    assert history(device)[-2:] == [("rebuild", "v3"), ("health", "v2")]
    after = device.run(device.rollback()).survey
    assert (device.live(), after.kept) == ({"a": "a2"}, {"a": ["v2", "v1"]})


def test_a_switch_has_the_controllers_time_whatever_the_device_thinks(device, monkeypatch):
    monkeypatch.setattr(sensors, "uptime", lambda: 100)
    set_clock(device.store.create(), 86400 * 365)
    monkeypatch.setattr(sensors, "uptime", lambda: 190)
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
    device.run(changed)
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


def test_a_version_that_is_held_back_stays_away_and_the_other_models_move(device):
    versions(device, "a1 b1")
    job = declare(device, "a2 b2")
    held = Rejection(Ground.ROLLBACK, {"a": identity(job.models[0])}, versions={"a": "v2"}, elsewhere="orin-07")
    after = device.run(job.replace(held_back=[held])).survey
    assert (device.live(), after.rolled_back) == ({"a": "a1", "b": "b2"}, [])
    assert "a v2 was rolled back on orin-07" in after.reasons[0]


def test_the_history_shows_a_link_that_was_moved_by_hand_and_never_runs_backwards(device):
    set_clock(device.store.create(), 2000)
    versions(device, "a1", "a2")
    point_current(device.store, "000001")
    set_clock(device.store, 1000)
    times = [each.time for each in versions(device, "a2").survey.history]
    assert (history(device)[2:], times) == ([("unknown", "v1"), ("rebuild", "v2")], sorted(times))


@pytest.mark.parametrize("keep", [1, 2])
def test_a_rollback_after_an_upgrade_says_how_to_get_the_earlier_tensorrt(device, keep):
    device.run(device.job(device.model("m", "v1"), keep_releases=keep))
    device.version = "10.7.0.23"
    device.run(device.job(device.model("m", "v1"), keep_releases=keep).replace(after_jetpack=[]))
    told = device.run(device.rollback()).failure.message
    assert f"set tensorrt_version to {'10.3.0.30' if keep == 2 else 'the earlier one'} and run upgrade_tensorrt" in told
    assert "declare" not in told.lower()
