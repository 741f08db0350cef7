"""The YAML and the commands of the manual's pages."""

import re
from typing import NamedTuple

import yaml

from tests.site import CHECKOUT

TUTORIAL = CHECKOUT / "docs/tutorial.md"
OTHER_PAGES = sorted({CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")} - {TUTORIAL})
_YAML = r"^```yaml\n(?P<yaml>(?s:.*?))^```"
_PROMPT = r"^    \$ (?P<command>.*)\n(?P<output>(?:    [^$\n].*\n)*)"
_OUR_COMMAND = r"^(?:    (?:\$ )?)?((?:edgefleet|ansible-playbook) .*?)(?: +#.*)?$"


class Step(NamedTuple):
    """A block of YAML, or a command with its output."""

    yaml: str | None
    command: str | None
    output: str | None


def steps_of(page):
    text = page.read_text(encoding="utf-8")
    return [Step(**match.groupdict()) for match in re.finditer(f"{_YAML}|{_PROMPT}", text, re.MULTILINE)]


def yaml_blocks(kind):
    """Variables are a dict. Plays and tasks are a list."""
    blocks = [step.yaml for page in OTHER_PAGES for step in steps_of(page) if step.yaml]
    return [block for block in blocks if isinstance(yaml.safe_load(block), kind)]


def commands():
    text = "".join(page.read_text(encoding="utf-8") for page in OTHER_PAGES)
    return set(re.findall(_OUR_COMMAND, text, re.MULTILINE))
