"""The report for people: one page that needs no other file."""

from __future__ import annotations

import base64
import datetime
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from . import charts
from .attention import count_conditions, needing_attention
from .latency import latency_classes
from .reading import moment, text
from .rows import CONDITIONS, HostRow
from .versions import version_spread

_TEMPLATES = Path(__file__).parent / "templates"
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _age(seconds: int) -> str:
    return next((f"{seconds // size} {unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


def as_page(hosts: Sequence[HostRow], title: str, now: datetime.datetime) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, age=_age, strip=charts.strip, traces=charts.traces)
    script, classes = (_TEMPLATES / "table.js").read_text(), latency_classes(hosts)
    return environment.get_template("page.html.j2").render(
        title=text(title),
        now=now,
        hosts=hosts,
        ages={host.name: int((now - seen).total_seconds()) for host in hosts if (seen := moment(host.last_seen))},
        versions=version_spread(hosts),
        has_scores=any(engine.score is not None for host in hosts for engine in host.engines),
        conditions=CONDITIONS,
        counts=count_conditions(hosts),
        troubles=needing_attention(hosts),
        classes=classes,
        outliers={(host, group.model) for group in classes for host in group.outliers},
        resets=[
            (host, engine)
            for host in hosts
            for engine in host.engines
            if any(attempt.reset for attempt in engine.attempts)
        ],
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
