import csv
import json
import re
import subprocess
from urllib.parse import unquote

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import PinnedModel, Release

from edgefleet.report.files import write_report
from edgefleet.report.rows import host_row
from tests.command.browser import chromium_command

SCRIPT = "<script>document.title='ran'</script>"
RESET = {"cause": "hard_reset", "reset": {"reason": SCRIPT, "samples": [{"seconds": 1, "power_mw": 9000}, None]}}
DRIVER = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent.trim());
const hosts = () => texts("#fleet td:first-child");
const seen = {title: document.title, tiles: texts(".tile"), rows: hosts().length, traces: texts("polyline").length};
document.querySelectorAll("th")[10].click(); document.querySelectorAll("th")[10].click();
seen.versions = texts(".version > :first-child"); seen.slowest = hosts()[0]; seen.outliers = texts("circle.outlier");
search.value = "script"; search.dispatchEvent(new Event("input")); seen.found = hosts();
seen.should = [texts("th")[7], ...texts("#fleet td:nth-child(8)")];
document.body.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen));
</script>"""


def host(name, status="current", mean=2.0, should_run=None, **engine):
    engines = {"net": {"version": "v1", "latency": {"mean_ms": mean}, "previous_latency": {"mean_ms": 1.6}, **engine}}
    facts = {"status": status, "last_seen": "2026-01-01T00:00:00Z", "device": 7, "engines": engines}
    return host_row(name, facts, should_run and Release({"net": PinnedModel("a", "b", "c", should_run)}))


def report(directory):
    odd = [
        host(SCRIPT, "failed", should_run=SCRIPT),
        host("=1+1", "stale", should_run="@v2"),
        host("off", "offline", "?"),
        host("slow", mean=10.0, version=SCRIPT),
    ]
    odd.append(host("weak", degraded=True, attempts=[RESET, 3]))
    return write_report([*odd, *(host(f"orin-{number}") for number in range(1995))], directory, "Fleet")


def test_the_page_shows_each_condition_and_sorts_and_filters_2000_hosts(tmp_path, unavailable):
    chromium = chromium_command(tmp_path / "profile") or unavailable("Chromium is not on PATH")
    page = report(tmp_path)[0]
    # The page's policy admits its own script alone. Let inline ones in: the driver, and any that escaping missed.
    page.write_text(page.read_text().replace("script-src 'sha256-", "script-src 'unsafe-inline'; x-'") + DRIVER)
    dom = subprocess.run([*chromium, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True).stdout
    assert json.loads(unquote(re.search(r"SEEN(%7B[^<\s]*)", dom)[1])) == {
        "title": "Fleet",
        "tiles": ["1 failed", "1 offline", "1 stale", "1 degraded", "1996 current"],
        "rows": 100,
        "traces": 1,
        "versions": ["net v1", f"net {SCRIPT}"],
        "slowest": "slow",
        "outliers": ["slow: 10 ms"],
        "found": ["slow", SCRIPT],
        "should": ["Should run", "", SCRIPT],
    }


def test_a_formula_stays_text_in_the_csv(tmp_path):
    rows = list(csv.DictReader(report(tmp_path)[1].read_text().splitlines()))
    assert [(row["host"], row["change_percent"]) for row in rows[:2]] == [(SCRIPT, "25.0"), ("'=1+1", "25.0")]
    assert [(row["version"], row["should_run"]) for row in rows if row["host"] == "'=1+1"] == [("v1", "'@v2")]
