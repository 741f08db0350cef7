"""What each host runs, beside what it should."""

import json

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError

from edgefleet import printing
from edgefleet.report.rows import read_rows
from tests.command.logs import facts


def rows(records, hosts):
    found = read_rows(dict.fromkeys(hosts, records.store), records.logs.read())
    return {row.name: (row.condition, row.versions.get("m"), (row.should_run or {}).get("m")) for row in found}


def test_every_format_says_should_run(project, records, command):
    records.ship("v1", "a")
    records.ship("v2", "b", absent="a")
    records.store.write("a", facts("v1", 1, status="offline"))

    heading, line = (line.split("\t") for line in command("status", "-l", "trt_offline").stdout.splitlines())
    assert list(zip(heading, line, strict=True))[-2:] == [("Versions", "m v1"), ("Should run", "m v2")]
    assert json.loads(command("status", "--json").stdout)["hosts"][0]["should_run"] == {"m": "v2"}
    assert 'edgefleet_engine_should_run{host="a",model="m",version="v2"} 1' in project.metrics()


def test_a_terminal_gets_columns_that_fit(records, monkeypatch, capsys):
    records.ship("v1", "a")
    records.store.write("a", facts("[red]" + "版" * 40, 1))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TERM", "unknown")
    monkeypatch.setenv("LINES", "25")
    printing.print_status(read_rows({"a": records.store}, records.logs.read()))
    heading, line, *_ = capsys.readouterr().out.splitlines()
    assert heading.split()[:5] == ["Host", "Condition", "Runs", "Should", "run"]
    assert "m [red]版" in line and "…  m v1" in line and len(line) + line.count("版") <= 100


def test_a_ring_a_failed_canary_and_a_rejection_decide_what_a_host_should_run(records):
    records.ship("v1", "abc")
    records.store.write("a", facts("v2", 2))
    records.store.write("b", facts("v1", 2, status="waiting"))
    second = records.begin("v2", "abc")
    records.wave(second, "a")
    assert rows(records, "abcd") == {
        "a": ("current", "v2", "v2"),
        "b": ("waiting", "v1", "v1"),
        "c": ("never seen", None, "v1"),
        "d": ("never seen", None, None),
    }
    records.fail(records.begin("v3", "abc"), "a")
    assert rows(records, "a") == {"a": ("current", "v2", "v2")}
    records.reject(second)
    assert rows(records, "ab") == {"a": ("stale", "v2", "v1"), "b": ("waiting", "v1", "v1")}


def test_neither_a_new_label_nor_facts_of_the_first_release_make_a_host_stale(records):
    records.ship("v1", "ab")
    engine = facts("v1", 1)["engines"]["m"]
    records.store.write("a", facts("v1", 1, engines={"m": {**engine, "version": "2026.12"}}))
    records.store.write("b", facts("v1", 1, engines={"m": {"onnx_sha256": engine["onnx_sha256"]}}))
    unnamed = engine["onnx_sha256"][:12]
    assert rows(records, "ab") == {"a": ("current", "2026.12", "2026.12"), "b": ("current", unnamed, unnamed)}


HISTORY = [{"versions": {"m": "v1"}}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(facts("v1", 1, history=HISTORY, rollout={"ring": 1})),  # as 1b0532a wrote it
        json.dumps(facts("v1", 1)),  # and 861b7b7
        json.dumps(facts("v1", 1, history=HISTORY), sort_keys=True),
        json.dumps(facts("v1", 1, history=HISTORY), indent=2),
        json.dumps(facts("v1", 1, kept={"m": [], "history": ["v1"]}, history=HISTORY)),
        json.dumps(facts("v1", 1, reasons=['x", "history": ['], history=HISTORY)),
    ],
)
def test_facts_open_whole_however_they_are_laid_out_and_say_the_same_without_their_history(records, content):
    records.store.directory.mkdir()
    records.store.path("a").write_text(content + "\n")
    whole = json.loads(content)
    assert records.store.read("a") == whole
    brief = records.store.read("a", needs_history=False)
    assert all(brief[name] == whole[name] for name in whole.keys() - {"history", "rollout"})


def test_the_history_is_written_last_so_that_status_need_not_parse_it(records):
    large = facts("v1", 1, warnings=["a warning"] * 10_000)
    records.store.write("a", {"history": HISTORY, **large})
    assert records.store.read("a", needs_history=False) == large


def test_facts_that_are_cut_short_or_newer_are_unreadable_and_the_newer_stay_untouched(records):
    newer = json.dumps(facts("v1", 1, format=2, history=HISTORY)) + "\n"
    records.store.directory.mkdir()
    for host, content in {"a": json.dumps(facts("v1", 1, history=HISTORY))[:-2], "b": "", "c": newer}.items():
        records.store.path(host).write_text(content)
    assert set(rows(records, "abc").values()) == {("unreadable", None, None)}
    with pytest.raises(FleetError, match="has format 2"):
        records.store.write("c", facts("v1", 1))
    assert records.store.path("c").read_text() == newer
