"""systemd's unit files: where they are, what they say, and how a command line is quoted."""

from __future__ import annotations

import os
import re
from glob import glob

from . import state

CONFIG = "/etc/systemd/system"
SEARCH_PATH = [CONFIG, "/run/systemd/system", "/usr/lib/systemd/system"]
SECTIONS = {
    "Unit": "Description Documentation After Before Wants Requires BindsTo PartOf ConditionPathExists "
    "DefaultDependencies StartLimitIntervalSec StartLimitBurst",
    "Service": "Type RemainAfterExit ExecStartPre ExecStart ExecStop ExecStopPost Environment User WorkingDirectory "
    "Restart RestartSec KillMode TimeoutStartSec TimeoutStopSec OOMScoreAdjust OOMPolicy Nice UMask "
    "StandardInput StandardOutput StandardError SyslogIdentifier",
    "Timer": "OnBootSec OnUnitInactiveSec RandomizedDelaySec AccuracySec",
    "Install": "WantedBy RequiredBy",
}
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}
WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|[^\s"'\\])+""")
QUOTED = re.compile(r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:\\.|[^"'\\])+)""")


class BadUnit(Exception):
    pass


def find(name: str) -> str | None:
    return next((path for folder in SEARCH_PATH if os.path.exists(path := f"{folder}/{name}")), None)


def links(name: str = "*") -> list[str]:
    """The links by which units are enabled."""
    return sorted(glob(f"{CONFIG}/*.wants/{name}") + glob(f"{CONFIG}/*.requires/{name}"))


def split(line: str) -> list[str]:
    if WORD.sub("", line).strip():
        raise BadUnit(f"Unbalanced quoting: {line}")

    def unescape(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) == 3 else ESCAPES.get(match[1], match[0])

    words = [QUOTED.sub(lambda part: part[1] or part[2] or part[3] or "", word) for word in WORD.findall(line)]
    return [re.sub(r"\\(x[0-9a-fA-F]{2}|.)", unescape, word) for word in words]


def expand(words: list[str], environment: dict[str, str]) -> list[str]:
    """$NAME as a whole word is split, ${NAME} is replaced where it stands, and $$ is a dollar."""
    result = []
    for word in words:
        if re.fullmatch(r"\$\w+", word):
            result += environment.get(word[1:], "").split()
        else:
            result.append(re.sub(r"\$\$|\$\{(\w+)\}", lambda m: environment.get(m[1], "") if m[1] else "$", word))
    return result


def seconds(value: str) -> float | None:
    if value in ("infinity", "0"):
        return None
    scale = {"": 1, "s": 1, "sec": 1, "ms": 0.001, "m": 60, "min": 60, "h": 3600}
    return sum(float(number) * scale[unit] for number, unit in re.findall(r"([\d.]+)\s*([a-z]*)", value))


class Definition:
    def __init__(self, name: str) -> None:
        self.name = name
        self.settings: dict[str, list[str]] = {}
        self.warnings: list[str] = []
        # A transient unit's command is given as words, which no quoting or specifier touches.
        self.argv: list[str] = []

    def add(self, key: str, value: str) -> None:
        self.settings[key] = [*self.settings.get(key, []), value] if value else []

    def value(self, key: str, default: str = "") -> str:
        return (self.settings.get(key) or [default])[-1]

    def words(self, key: str) -> list[str]:
        return [word for line in self.settings.get(key, []) for word in split(line)]

    def commands(self, key: str) -> list[list[str]]:
        return [self.argv] if key == "ExecStart" and self.argv else list(map(split, self.settings.get(key, [])))

    def validate(self) -> None:
        if self.name.endswith(".timer"):
            return
        kind = self.value("Type", "simple")
        if kind not in ("simple", "exec", "oneshot"):
            raise BadUnit(f"Type={kind} is not supported")
        if kind != "oneshot" and len(self.commands("ExecStart")) != 1:
            raise BadUnit("Only Type=oneshot services may have no or several ExecStart= settings. Refusing.")
        for key in ("ExecStartPre", "ExecStart", "ExecStop", "ExecStopPost", "Environment", "After", "Before"):
            self.words(key)


def load(name: str, path: str) -> Definition:
    definition = Definition(name)
    specifiers = {"%": "%", "n": name, "N": name.rpartition(".")[0], "t": "/run", "h": "/root"}

    def specifier(match: re.Match[str]) -> str:
        if match[1] not in specifiers:
            raise BadUnit(f"Failed to resolve unit specifiers in {match.string}: Invalid slot")
        return specifiers[match[1]]

    for file in [path, *sorted(glob(f"{CONFIG}/{name}.d/*.conf"))]:
        section = ""
        for line in map(str.strip, state.read(file).replace("\\\n", " ").splitlines()):
            key, _, value = (part.strip() for part in line.partition("="))
            if line.startswith("["):
                section = line.strip("[]")
            elif key in SECTIONS.get(section, "").split():
                definition.add(key, re.sub(r"%([%a-zA-Z0-9])", specifier, value))
            elif line and line[0] not in "#;":
                definition.warnings.append(f"{file}: Unknown key name '{key}' in section '{section}', ignoring.")
    definition.validate()
    return definition
