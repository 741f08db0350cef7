"""Both kinds of metrics and the example rules, held to the real promtool and node_exporter."""

import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
import yaml

from edgefleet.report.prometheus import as_metrics
from edgefleet.report.reading import moment
from edgefleet.report.rows import host_row
from tests.site import CHECKOUT, tiny_model, wait_until
from tests.virtual_fleet import borrowed

FILE, RULES = "/var/lib/prometheus/node-exporter/trt_engines.prom", CHECKOUT / "docs/alerts.yml"


def program(package, path):
    return path if Path(path).exists() else borrowed.unpack({package: path}) / path[1:]


@pytest.fixture
def promtool(needs_fleet):
    # From Debian 13 on it has a package of its own.
    has_own = subprocess.run(["apt-cache", "show", "promtool"], capture_output=True).stdout
    tool = program("promtool" if has_own else "prometheus", "/usr/bin/promtool")

    def run(*arguments, text=""):
        done = subprocess.run([tool, *arguments], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def samples(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("edgefleet_"))


@pytest.fixture
def require_alerts(promtool, tmp_path):
    def require(text, after, *alerts):
        """With these values all the time, exactly these alerts fire."""
        promtool("check", "metrics", text=text)
        series = [{"series": name, "values": f"{value}+0x3000"} for name, value in samples(text).items()]
        firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
        query = {
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": after,
            "exp_samples": firing,
        }
        tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [query]}]
        (tmp_path / "rules.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
        promtool("test", "rules", tmp_path / "rules.yml")

    return require


def scraped(directory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={directory}"]
    exporter = program("prometheus-node-exporter", "/usr/bin/prometheus-node-exporter")
    with subprocess.Popen(
        [exporter, *flags, f"--web.listen-address={address}"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("Listening on" in line for line in process.stderr)
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://{address}/metrics")
                .read()
                .decode()
            )
        finally:
            process.terminate()


def test_a_self_repair_that_failed_is_seen_with_no_controller(make_site, promtool, require_alerts, tmp_path):
    site = make_site(orin="orin-nano-jp6.2")
    site.declare(
        trt_engines_models=[tiny_model(version='v"1\\é')], trt_engines_self_repair=True, trt_engines_metrics_file=FILE
    )
    promtool("check", "rules", RULES)

    def kept():
        return site.on("orin", "cat", FILE) + "\n"

    site.run()
    fleet = site.edgefleet("status", "--format", "prometheus")
    for text in (fleet, kept()):
        require_alerts(text, "2d")
        assert 'model="tiny",version="v\\"1\\\\é",precision="fp32",state="current"} 1' in text
        latency = next(value for name, value in samples(text).items() if "latency" in name)
        assert float(latency) == pytest.approx(site.facts("orin")["engines"]["tiny"]["latency"]["mean_ms"] / 1000)
    assert 0 <= float(samples(fleet)['edgefleet_facts_age_seconds{host="orin"}']) < 600

    site.fleet.install_tensorrt("orin", "10.7")
    site.fleet.fault("orin", "build-fails")
    site.fleet.reset("orin")
    wait_until(lambda: 'status="failed"' in kept())

    require_alerts(kept(), "1h", "EngineCannotLoad", "HostFailed")
    (tmp_path / "textfile").mkdir()
    (tmp_path / "textfile" / "trt_engines.prom").write_text(kept())
    served = scraped(tmp_path / "textfile")
    assert "node_textfile_scrape_error 0" in served
    assert 'edgefleet_host_status{cause="builder_error",status="failed",store="/var/lib/trt-engines"} 1' in served

    site.fleet.fault("orin", "none")
    site.declare(trt_engines_metrics_file="/opt/moved.prom")
    site.run()
    assert site.on("orin", "find", FILE, check=False) == ""
    site.on("orin", "rm", "/opt/moved.prom")
    site.run()
    assert 'status="current"' in site.on("orin", "cat", "/opt/moved.prom")


def test_the_other_rules_fire_too(require_alerts):
    rows = [
        host_row("a", {"status": "stale", "last_seen": "2026-01-01T00:00:00Z", "engines": {"m": {"degraded": True}}}),
        host_row("b\n", {"status": "uninstalled", "last_seen": "2020-01-01T00:00:00Z"}),
    ]
    require_alerts(as_metrics(rows, moment("2026-01-02T00:00:00Z")), "2d", "HostBehind", "EngineDegraded")
    require_alerts(as_metrics(rows, moment("2026-01-05T00:00:00Z")), "10m", "FactsAreOld")
