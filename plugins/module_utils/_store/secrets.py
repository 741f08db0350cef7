# GNU General Public License v3.0+ (see COPYING)
"""Keep a model's secrets out of what is shown or sent on."""

from __future__ import annotations

import urllib.parse
from typing import Iterable

from .._engines.job import Model

# Hiding "1" or "on" wherever it stands would ruin a log and hide nothing.
_SHORTEST = 4


def secrets_of(models: Iterable[Model]) -> list[str]:
    found: set[str] = set()
    for model in models:
        url = urllib.parse.urlsplit(model.url or "")
        for value in (*model.environment.values(), *model.url_headers.values(), url.password or "", url.query):
            found.update(value.splitlines())
    return sorted((secret for secret in found if len(secret) >= _SHORTEST), key=len, reverse=True)


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "********")
    return text
