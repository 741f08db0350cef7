"""GNU-style option parsing for the system tools' stand-ins. An unknown option is an error."""

from __future__ import annotations


def parse(tool: str, args: list[str], spec: str, *, permute: bool = True) -> tuple[dict[str, list[str]], list[str]]:
    """Options by their long name, and the operands. `spec` reads like "quiet|q property|p= boot|b?".

    `=` takes a value, and `?` an optional integer. Without `permute` the first operand ends the options.
    """
    known = {}
    for entry in spec.split():
        names = entry.rstrip("=?").split("|")
        for name in names:
            known[("-" if len(name) == 1 else "--") + name] = (names[0], entry[-1])
    options: dict[str, list[str]] = {}
    operands: list[str] = []
    rest = list(args)
    while rest:
        word = rest.pop(0)
        if word == "--":
            break
        if not word.startswith("-"):
            operands.append(word)
            if permute:
                continue
            break
        long = word.startswith("--")
        flag, attached, value = word.partition("=") if long else (word[:2], word[2:], word[2:])
        if flag not in known:
            raise SystemExit(f"{tool}: unrecognized option '{word}'")
        name, kind = known[flag]
        if kind == "=" and not attached:
            if not rest:
                raise SystemExit(f"{tool}: option '{flag}' requires an argument")
            value = rest.pop(0)
        elif kind == "?" and not attached and rest and rest[0].lstrip("-").isdigit():
            value = rest.pop(0)
        elif kind not in "=?" and attached:
            if long:
                raise SystemExit(f"{tool}: option '{flag}' doesn't allow an argument")
            rest.insert(0, "-" + value)
            value = ""
        options.setdefault(name, []).append(value)
    return options, operands + rest
