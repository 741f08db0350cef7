"""The report for people: one page that needs no other file."""

from __future__ import annotations

import base64
import datetime
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from . import charts
from .attention import count_conditions, needing_attention
from .latency import latency_classes
from .reading import moment, text
from .rows import CONDITIONS, EngineRow, HostRow
from .versions import version_spread

_TEMPLATES = Path(__file__).parent / "templates"
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _age(seconds: int) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds // size} {unit} ago"
    return "just now"


def _ages(hosts: Sequence[HostRow], now: datetime.datetime) -> dict[str, int]:
    """By host, the seconds since it was last seen."""
    ages = {}
    for host in hosts:
        if last_seen := moment(host.last_seen):
            ages[host.name] = int((now - last_seen).total_seconds())
    return ages


def _engines_with_resets(hosts: Sequence[HostRow]) -> Iterator[tuple[HostRow, EngineRow]]:
    for host in hosts:
        for engine in host.engines:
            if any(attempt.reset for attempt in engine.attempts):
                yield host, engine


def as_page(hosts: Sequence[HostRow], title: str, now: datetime.datetime) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, age=_age, strip=charts.strip, traces=charts.traces)
    script = (_TEMPLATES / "table.js").read_text()
    classes = latency_classes(hosts)
    return environment.get_template("page.html.j2").render(
        title=text(title),
        now=now,
        hosts=hosts,
        ages=_ages(hosts, now),
        versions=version_spread(hosts),
        has_scores=any(engine.score is not None for host in hosts for engine in host.engines),
        conditions=CONDITIONS,
        counts=count_conditions(hosts),
        troubles=needing_attention(hosts),
        classes=classes,
        outliers={(host, group.model) for group in classes for host in group.outliers},
        resets=list(_engines_with_resets(hosts)),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
