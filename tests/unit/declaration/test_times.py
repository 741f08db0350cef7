"""Probations and windows, as people type them and as the clocks change."""

import datetime
import zoneinfo

import pytest
import yaml
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.windows import Window
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [(90, 90), ("90", 90), ("30m", 1800), (" 1H 30 min", 5400), ("2 days", 172800), (0, 0), (False, 0), ("", None)],
)
def test_a_probation(project, typed, seconds):
    assert project.declare(trt_engines_probation=typed).order.options.probation == seconds


@pytest.mark.parametrize("typed", [-1, True, "soon", "29d", "5ms", "nan", ["30m"]])
def test_one_that_makes_no_sense(project, typed):
    assert "trt_engines_probation: must be seconds" in project.mistakes(trt_engines_probation=typed)


def test_one_with_nothing_to_ask_gets_a_warning(project):
    assert "only lets time pass" in project.declare(trt_engines_probation=5).warnings[0]
    assert project.declare(trt_engines_probation=5, trt_engines_restart_services="app").warnings == []


@pytest.mark.parametrize(
    ("typed", "window"),
    [
        ('{from: "22:00", to: 04:00, zone: Europe/Berlin}', Window("22:00", "04:00", "Europe/Berlin")),
        ('{From: 22, TO: "24:00", zone: america/new york}', Window("22:00", "00:00", "America/New_York")),
        ('\'{"from": "9:30", "to": "17:00:00", "zone": "utc"}\'', Window("09:30", "17:00", "UTC")),
        ("{}", None),
        ("false", None),
    ],
)
def test_a_window(project, typed, window):
    assert project.declare(rollout_window=yaml.safe_load(typed)).rollout_window == window


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("{from: 22:00, to: 04:00, zone: UTC}", 'Put it in quotes, as "22:00"'),
        ("{from: 10pm, to: 04:00, zone: UTC}", "24-hour clock"),
        ('{from: "22:00", to: 04:00}', "needs zone"),
        ('{from: "22:00", to: 04:00, zone: Berlin}', "Did you mean Europe/Berlin?"),
        ('{from: "22:00", to: 04:00, zone: ../../etc/passwd}', "there is no time zone"),
        ("{from: 4, to: 04:00, zone: UTC}", "at the same time"),
        ("22:00-04:00", "must be a mapping"),
    ],
)
def test_one_that_is_wrong(project, typed, told):
    assert told in project.mistakes(rollout_window=yaml.safe_load(typed))


@pytest.mark.parametrize(
    ("hours", "now", "opens", "closes"),
    [
        (("22:00", "04:00"), "2027-01-10 12:00", "2027-01-10 21:00", "2027-01-11 03:00"),
        (("22:00", "04:00"), "2027-01-11 02:59", "2027-01-10 21:00", "2027-01-11 03:00"),
        (("22:00", "04:00"), "2027-01-11 03:00", "2027-01-11 21:00", "2027-01-12 03:00"),
        (("22:00", "04:00"), "2027-03-27 12:00", "2027-03-27 21:00", "2027-03-28 02:00"),  # an hour shorter
        (("22:00", "04:00"), "2027-10-30 12:00", "2027-10-30 20:00", "2027-10-31 03:00"),  # an hour longer
        (("02:00", "03:00"), "2027-03-27 12:00", "2027-03-29 00:00", "2027-03-29 01:00"),  # that hour never comes
    ],
)
def test_berlins_window_in_utc(hours, now, opens, closes):
    def utc(text):
        return datetime.datetime.fromisoformat(f"{text}Z")

    assert Window(*hours, "Europe/Berlin").around(utc(now)) == (utc(opens), utc(closes))


TIMES = st.times().map(lambda time: f"{time:%H:%M}")
NEAR_A_CHANGE = st.builds(
    lambda day, minutes: datetime.datetime.fromisoformat(f"{day} 00:00Z") + datetime.timedelta(minutes=minutes),
    st.sampled_from(["2027-03-13", "2027-03-27", "2027-04-03", "2027-10-02", "2027-10-30", "2027-11-06"]),
    st.integers(0, 2 * 24 * 60),
)


@settings(derandomize=True, max_examples=500)
@given(TIMES, TIMES, st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]), NEAR_A_CHANGE)
def test_it_is_open_only_while_the_clock_on_the_wall_says_so(opens, closes, zone, now):
    if opens != closes and Window(opens, closes, zone).is_open(now):
        wall = f"{now.astimezone(zoneinfo.ZoneInfo(zone)):%H:%M}"
        assert opens <= wall < closes if opens < closes else not closes <= wall < opens
