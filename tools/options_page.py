"""Writes docs/reference/options.md from the roles' argument specs and the models' documentation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.edgefleet.jetson.plugins.doc_fragments.model import ModuleDocFragment
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import SPECS

_HEAD = """\
# Options

<!-- `make docs` writes this page from the roles' argument specs. -->

The options of a model, and the variables of each role. The playbooks read them all. For a module or a filter, see
`ansible-doc edgefleet.jetson.NAME`.
"""


def _rows(options: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, option in options.items():
        text = option["description"] if isinstance(option["description"], str) else " ".join(option["description"])
        if "choices" in option:
            text = f"One of {', '.join(f'C({choice})' for choice in option['choices'])}. {text}"
        default = f"`{json.dumps(option['default'])}`" if "default" in option else ""
        described = re.sub(r"\b[CVOM]\((.*?)\)", r"`\1`", text).replace("|", r"\|")
        yield f"| `{prefix}{name}` | {default} | {described} |"
        yield from _rows(option.get("suboptions", {}), f"{name}.")


def render() -> str:
    model = yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"]["models"]["suboptions"]
    sections = [
        "\n".join([f"## {title}", "", "| Name | Default | Meaning |", "|---|---|---|", *_rows(options), ""])
        for title, options in {"A model": model, **SPECS}.items()
    ]
    return "\n".join([_HEAD, *sections])


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "reference" / "options.md").write_text(render())
