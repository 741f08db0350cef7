# GNU General Public License v3.0+ (see COPYING)
"""Keep a model's secrets out of what is shown or sent on."""

from __future__ import annotations

import re
from typing import Iterable, Sequence
from urllib.parse import unquote, urlsplit

from .._contract.order import Model

# Hiding "1" or "on" wherever it stands would ruin a log and hide nothing.
_SHORTEST = 4
_ASSIGNMENT = re.compile(r"(?:--env=|-e)?[A-Z_][A-Z0-9_]*=(.*)")


def secrets_of(models: Iterable[Model], commands: Iterable[Sequence[str]] = ()) -> list[str]:
    """``commands`` run the builder. The values of their variables are secrets too: `docker run -e TOKEN=...`."""
    secrets = set()
    for command in commands:
        for word in command:
            if assignment := _ASSIGNMENT.fullmatch(word):
                secrets.add(assignment[1])
    for model in models:
        url = urlsplit(model.url or "")
        in_url = [url.password or url.username or "", url.query]  # a token may stand in place of the user
        for value in (*model.environment.values(), *model.url_headers.values(), *in_url, *map(unquote, in_url)):
            secrets.update(value.splitlines())
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST), key=len, reverse=True)


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "********")
    return text
