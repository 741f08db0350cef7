# GNU General Public License v3.0+ (see COPYING)
"""Values as people type them. Each reader returns the clean value, or raises FleetError with the fix."""

from __future__ import annotations

import contextlib
import difflib
import math
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from ansible.module_utils.common.validation import check_type_bool, check_type_dict

from ...module_utils._errors import Cause, FleetError, explain

Reader = Callable[[Any], Any]
MAX_ITEMS = 10_000


class Mistakes:
    """Gathers what is wrong, so that all of it is told at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, where: str, message: str) -> None:
        for line in message.splitlines():
            self.found.append(_without_credentials(f"{where}: {line}" if where else line))

    @contextlib.contextmanager
    def at(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except (FleetError, OSError) as error:
            self.add(where, explain(error).message)

    def raise_any(self) -> None:
        if self.found:
            raise FleetError("\n".join(dict.fromkeys(self.found)), Cause.DECLARATION)


def _without_credentials(message: str) -> str:
    """A URL may turn up in any option, or as the name of one."""
    without_login = re.sub(r"://[^\s/]*@", "://", message)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", without_login)


def shown(value: Any) -> str:
    """A value for a message. A mapping is never shown: it may be environment or url_headers, indented wrongly."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        items = ", ".join(map(shown, value[:20]))
        words = f"[{items}]"
    else:
        words = _without_credentials(repr(value))
    return words if len(words) <= 80 else words[:77] + "..."


def _guess(typed: str, names: Collection[str]) -> str | None:
    """Guesses only at a slip of the fingers, or at a name that was cut short."""
    for name in names:
        if name == typed[:-1] or sorted(name) == sorted(typed):
            return name
    if close := difflib.get_close_matches(typed, names, n=1, cutoff=0.76):
        return close[0]
    longer = [name for name in names if name.startswith(typed)]
    if len(typed) > 3 and len(longer) == 1:
        return longer[0]
    return None


def nearest(word: str, known: Collection[str]) -> str:
    """A sentence that suggests the name that was meant, or else lists the known ones."""
    by_lower = {name.lower(): name for name in reversed(list(known))}
    guess = _guess(word.lower(), by_lower)
    if guess is not None:
        return f"Did you mean {by_lower[guess]}?"
    listed = ", ".join(list(known)[:40])
    return f"There are: {listed}."


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise FleetError(f"must be text, not {shown(value)}. Put it in quotes.")
    if re.search(r"[\x00-\x1f]", str(value).strip()):
        raise FleetError(f"{shown(value)} contains a control character. Remove it.")
    return str(value).strip()


def secret(value: Any) -> str:
    if value == "":
        raise FleetError("is empty. If it comes from the environment, export that variable.")
    if isinstance(value, bool) or not isinstance(value, str | int) or not re.fullmatch(r"[!-~]+", str(value).strip()):
        raise FleetError("must be text with no space or special character in it.")
    return str(value).strip()


def sha256(value: Any) -> str:
    digest = str(value).strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise FleetError(f"must be the 64 characters that sha256sum prints, not {shown(value)}.")
    return digest


def boolean(value: Any) -> bool:
    try:
        return check_type_bool(value.strip() if isinstance(value, str) else value)
    except TypeError:
        raise FleetError(f"must be true or false, not {shown(value)}.") from None


def integer(low: int, high: int) -> Reader:
    def read(value: Any) -> int:
        whole = re.fullmatch(r"([+-]?[0-9]{1,12})(\.0)?", str(value).strip())
        if not whole or not low <= int(whole[1]) <= high:
            raise FleetError(f"must be a whole number from {low} to {high}, with no unit, not {shown(value)}.")
        return int(whole[1])

    return read


def positive(value: Any) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(str(value)) < math.inf:
            return float(value)
    raise FleetError(f"must be a number above 0, such as 0.02, with no unit, not {shown(value)}.")


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise FleetError(f"must be one of {', '.join(choices)}, not {shown(value)}.")
        return word

    return read


def list_of(read: Reader, *, commas: bool = False) -> Reader:
    """A single value is a list of one."""

    def read_list(value: Any) -> list[Any]:
        if isinstance(value, list):
            items = value
        elif commas and isinstance(value, str):
            items = value.split(",")
        else:
            items = [value]
        if len(items) > MAX_ITEMS:
            raise FleetError(f"has {len(items)} entries, and the limit is {MAX_ITEMS}.")
        mistakes = Mistakes()
        clean_items = []
        for position, item in enumerate(items, 1):
            with mistakes.at(f"entry {position}" if len(items) > 1 else ""):
                clean_items.append(read(item))
        mistakes.raise_any()
        return clean_items

    return read_list


def mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        kind = "a list" if isinstance(value, list) else "one value"
        raise FleetError(f"must be a mapping of `name: value` lines, not {kind}.")
    return value


def mapping_or_text(value: Any) -> dict[Any, Any]:
    try:
        return dict(check_type_dict(value))  # -e name=value gives it as text
    except TypeError:
        return mapping(value)


def command(value: Any) -> list[str]:
    """A list of arguments, or a line that is split into them. No shell runs it."""
    if value in (None, "", []):
        return []
    if isinstance(value, list):
        return [word if isinstance(word, str) and "\0" not in word else text(word) for word in value]
    try:
        words = shlex.split(text(value))
    except ValueError as error:
        raise FleetError(f"cannot be split into arguments: {error}. Give it as a list.") from None
    if {"|", "||", "&&", ";", ">", "<"} & set(words):
        raise FleetError("is not run by a shell. For pipes and the like, write [sh, -c, '...'].")
    return words


def option_names(value: Any) -> dict[str, Any]:
    named = {str(key).strip().lower().replace("-", "_"): item for key, item in mapping(value).items()}
    if len(named) < len(value):
        raise FleetError("names an option twice, in different spellings. Keep one.")
    return named


def _no_such_option(name: str, known: Collection[str]) -> str:
    word = re.split("[:=]", name)[0]
    if word == name:
        return f"there is no option {shown(name)}. {nearest(name, known)}"
    # Without a space after the colon, YAML takes the value into the name. That value may be a secret.
    without_value = shown(f"{word}...")
    return f"there is no option {without_value}. Write `name: value`, with a space after the colon."


def options(value: Any, readers: Mapping[str, Reader], mistakes: Mistakes, where: str = "") -> dict[str, Any]:
    """The options that could be read. An empty one is unset."""
    read = {}
    for name, item in option_names(value).items():
        if name not in readers:
            mistakes.add(where, _no_such_option(name, readers))
        elif item is not None:
            with mistakes.at(f"{where}: {name}" if where else name):
                read[name] = readers[name](item)
    return read


def nested(readers: Mapping[str, Reader]) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        mistakes = Mistakes()
        suboptions = options(value, readers, mistakes)
        mistakes.raise_any()
        return suboptions

    return read


def readers(specs: Mapping[str, Any], special: Mapping[str, Reader]) -> dict[str, Reader]:
    """Each option is read as its documentation says, unless it has a ``special`` reader."""

    def reader(spec: Mapping[str, Any]) -> Reader:
        plain: dict[str, Reader] = {"str": text, "bool": boolean, "int": integer(0, 2**32), "float": positive}
        if "choices" in spec:
            return one_of(*spec["choices"])
        if "suboptions" in spec:
            return nested(readers(spec["suboptions"], special))
        if spec["type"] == "list":
            return list_of(plain[spec["elements"]])
        return plain[spec["type"]]

    return {name: special.get(name) or reader(spec) for name, spec in specs.items()}
