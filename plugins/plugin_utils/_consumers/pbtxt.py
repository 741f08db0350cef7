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
_QUOTES = ('"', "'")
_END = ""  # the token after the last


def _value(tokens: collections.deque[str]) -> Any:
    token = tokens.popleft()
    if token in _CLOSING:
        return _message(tokens, _CLOSING[token])
    if len(token) > 1 and token[0] in _QUOTES:
        text = token[1:-1]
        if tokens[0].startswith(_QUOTES):  # strings that stand side by side are one
            text += _value(tokens)
        return text
    if not re.fullmatch(r"[\w.+-]+", token):
        raise ValueError(token)
    return token


def _message(tokens: collections.deque[str], end: str) -> Message:
    message: Message = collections.defaultdict(list)

    def takes(*wanted: str) -> bool:
        """Consume the next token if it is one of these."""
        if tokens[0] not in wanted:
            return False
        tokens.popleft()
        return True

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
    tokens = collections.deque(token for token in _TOKEN.findall(text) if not token.startswith("#"))
    tokens.append(_END)
    try:
        return _message(tokens, _END)
    except (ValueError, RecursionError) as error:
        where = f"at {error.args[0][:40]!r}" if isinstance(error, ValueError) and error.args[0] else "at its end"
        raise FleetError(f"it is not in protobuf's text format, {where}. Check its brackets and quotes.") from None
