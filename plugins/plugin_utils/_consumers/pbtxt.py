# GNU General Public License v3.0+ (see COPYING)
"""Protobuf's text format, without a schema. The library's parser needs one, and cannot skip a list of messages."""

from __future__ import annotations

import collections
import re
from typing import Any

from ...module_utils._errors import FleetError

Message = collections.defaultdict[str, list[Any]]  # each field as a list, whether or not it is repeated

_TOKEN = re.compile(r"""#[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S""")
_CLOSING = {"{": "}", "<": ">"}
_QUOTES = "\"'"


def _value(tokens: collections.deque[str]) -> Any:
    token = tokens.popleft()
    if token in _CLOSING:
        return _message(tokens, _CLOSING[token])
    if len(token) > 1 and token[0] in _QUOTES:
        return token[1:-1] + (_value(tokens) if tokens[0][:1] in tuple(_QUOTES) else "")
    if not re.fullmatch(r"[\w.+-]+", token):
        raise ValueError(token)
    return token


def _message(tokens: collections.deque[str], end: str) -> Message:
    message: Message = collections.defaultdict(list)

    def takes(*wanted: str) -> bool:
        return tokens[0] in wanted and bool(tokens.popleft())

    while (name := tokens.popleft()) != end:
        if not name.isidentifier():
            raise ValueError(name)
        takes(":")
        if takes("["):
            while not takes("]"):
                message[name].append(_value(tokens))
                takes(",")
        else:
            message[name].append(_value(tokens))
        takes(",", ";")
    return message


def parse(text: str) -> Message:
    tokens = collections.deque([*(each for each in _TOKEN.findall(text) if each[0] != "#"), ""])
    try:
        return _message(tokens, "")
    except (ValueError, RecursionError) as error:
        where = f"at {error.args[0][:40]!r}" if isinstance(error, ValueError) and error.args[0] else "at its end"
        raise FleetError(f"it is not in protobuf's text format, {where}. Check its brackets and quotes.") from None
