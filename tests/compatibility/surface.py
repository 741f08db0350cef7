"""Prints all that a playbook or a program can rely on, a line each: python surface.py CHECKOUT"""

import argparse
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(sys.argv[1])
sys.path[:0] = [str(ROOT / "src"), str(ROOT / "collections")]


def public(folder, pattern):
    return sorted(path.stem for path in (ROOT / folder).glob(pattern) if not path.name.startswith("_"))


def entries(where, specs):
    for name, spec in (specs or {}).items():
        yield f"{where} {name}{' (required)' * bool(spec.get('required'))}"
        yield from (f"{where} {name} takes {choice}" for choice in spec.get("choices", []))
        if "default" in spec:
            yield f"{where} {name} defaults to {spec['default']}"
        yield from entries(f"{where} {name}", spec.get("suboptions") or spec.get("contains"))


def plugins():
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    for kind, folder in (("module", "modules"), ("filter", "filter"), ("inventory", "inventory")):
        names = [f"edgefleet.jetson.{name}" for name in public(f"plugins/{folder}", "*.py")]
        command = [Path(sys.executable).with_name("ansible-doc"), "--json", "-t", kind, *names]
        shown = subprocess.run(
            command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        for name, page in json.loads(shown.stdout).items():
            assert page["doc"]["filename"].startswith(str(ROOT))
            yield f"{kind} {name}"
            yield from entries(f"{kind} {name} option", page["doc"].get("options"))
            yield from entries(f"{kind} {name} returns", page.get("return"))


def roles():
    yield from (f"playbook {name}" for name in public("playbooks", "*.yml"))
    for role in public("roles", "*"):
        specs = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
        yield from entries(f"role {role} variable", specs["argument_specs"]["main"]["options"])


def flags(where, parser):
    for action in parser._actions:
        yield from (f"{where} {flag}" for flag in action.option_strings or [action.dest])
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from flags(f"{where} {name}", subparser)


def names(where, thing):
    yield where
    if inspect.isfunction(thing):
        for position, each in enumerate(inspect.signature(thing).parameters.values()):
            place = "by name" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else position
            is_required = each.default is each.empty and each.kind != each.VAR_KEYWORD
            yield f"{where} takes {each.name} {place}{' (required)' * is_required}"
    elif inspect.isclass(thing):
        for name in {*vars(thing), *getattr(thing, "__annotations__", {})}:
            if name == "__init__" or not name.startswith("_"):
                yield from names(f"{where}.{name}", getattr(thing, name, None))


def python():
    import edgefleet
    from edgefleet.arguments import build_parser
    from edgefleet.project import RunOptions

    assert edgefleet.__file__.startswith(str(ROOT))
    yield from flags("edgefleet", build_parser())
    yield from (f"python run option {name}" for name in RunOptions.__annotations__)
    for name in edgefleet.__all__:
        yield from names(f"python {name}", getattr(edgefleet, name))


print(*plugins(), *roles(), *python(), sep="\n")
