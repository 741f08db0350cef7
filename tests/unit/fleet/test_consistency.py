"""What is written in two places is tied together here."""

import ast
import re
import subprocess
import sys

import pytest
import yaml
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Options
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import (
    MODULE_OPTIONS,
    SPECS,
    VARIABLES,
    misspellings,
)

from tests.site import BIN, CHECKOUT, Site
from tools.options_page import render


@pytest.mark.parametrize("role", SPECS)
def test_a_roles_defaults_are_those_of_its_argument_spec(role):
    defaults = yaml.safe_load((CHECKOUT / "roles" / role / "defaults" / "main.yml").read_text())
    assert defaults == {name: option["default"] for name, option in SPECS[role].items() if "default" in option}


def test_the_devices_defaults_are_too():
    for name, value in vars(Options()).items():
        assert (VARIABLES[MODULE_OPTIONS[name]].get("default") or None) == (value or None), name


def test_the_role_hands_every_variable_to_the_module():
    arguments = yaml.safe_load((CHECKOUT / "roles/trt_engines/tasks/main.yml").read_text())[0][
        "edgefleet.jetson.trt_engines"
    ]
    assert {name: value.split()[1] for name, value in arguments.items() if name != "wait"} == MODULE_OPTIONS


def test_the_options_page_is_up_to_date():
    assert (CHECKOUT / "docs/reference/options.md").read_text() == render(), "run `make docs`"


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("roles/*/*.md")):
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, name, anchor)


def test_every_file_that_the_architecture_names_exists():
    page = (CHECKOUT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+/\w+\.py)`", page)
    roots = (CHECKOUT, CHECKOUT / "plugins/module_utils", CHECKOUT / "plugins/plugin_utils")
    assert len(paths) > 40
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_a_misspelt_variable_is_noticed_and_a_users_own_is_not():
    assert misspellings({"trt_engine_models": [], "trt_engines_common_shapes": {}, "jetson_power_mode": 0}) == [
        "trt_engine_models is not a variable of this collection. Did you mean trt_engines_models?"
    ]


def test_every_plugin_has_documentation_that_ansible_can_show(tmp_path):
    for kind, folder in (("module", "modules"), ("filter", "filter"), ("inventory", "inventory")):
        names = [f"edgefleet.jetson.{path.stem}" for path in (CHECKOUT / "plugins" / folder).glob("*.py")]
        command = [BIN / "ansible-doc", "--json", "-t", kind, *names]
        done = subprocess.run(command, env=Site(tmp_path).environment, stdin=subprocess.DEVNULL, capture_output=True)
        shown = yaml.load(done.stdout, yaml.CSafeLoader)
        assert sorted(shown) == sorted(names), done.stderr
        assert all(page["doc"]["description"] and (page["examples"] or "._" in name) for name, page in shown.items())


def absolute_imports(tree):
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def test_device_code_is_python_3_8_and_the_standard_library():
    for path in (CHECKOUT / "plugins" / "module_utils").rglob("*.py"):
        assert absolute_imports(ast.parse(path.read_text(), feature_version=(3, 8))) <= sys.stdlib_module_names, path


# Each may import those before it.
LAYERS = [
    *("_errors", "_contract", "_system", "_proof", "_tensorrt", "_board", "_engines", "_store", "_builders", "_agent"),
    *("_steps", "_module", "_fleet", "_cache", "_addresses", "_onnx", "_accuracy", "_consumers", "_declaration"),
    *("_deltas", "_compile"),
    *("_delivery", "_facts", "_ansible"),  # last, so that nothing that decides can read the facts
]


def test_imports_point_one_way():
    wrong = set()
    for path in (CHECKOUT / "plugins").glob("*_utils/**/*.py"):
        own = path.relative_to(CHECKOUT / "plugins").parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                used = [part for part in (node.module or "").split(".") if part in LAYERS]
                wrong.update((path.name, each) for each in used if LAYERS.index(each) > LAYERS.index(own))
    assert wrong == {("_errors.py", "_contract")}  # a cause is one of the codec's words


def test_the_policy_knows_no_ansible_and_only_its_loop_and_its_directory_touch_the_world():
    pure = {"__future__", "collections", "contextlib", "dataclasses", "functools", "itertools", "math", "re", "typing"}
    allowed = {
        "loop.py": {"time"},
        "comparison_lines.py": {"yaml"},
        "fleet.py": {"datetime"},
        "windows.py": {"datetime", "zoneinfo"},
        "directory.py": {"fcntl", "json", "os", "pathlib"},
    }
    for path in (CHECKOUT / "plugins" / "plugin_utils" / "_fleet").glob("*.py"):
        assert absolute_imports(ast.parse(path.read_text())) <= pure | allowed.get(path.name, set()), path


def test_ansibles_private_api_is_used_in_one_module():
    private = (
        r"\._(task|connection|templar|execute_module|display|loader|play_context)\b|\b(constants|context)\.[A-Z]{4}"
    )
    on_the_controller = (path for path in (CHECKOUT / "plugins").rglob("*.py") if "module_utils" not in path.parts)
    users = [path.name for path in on_the_controller if re.search(private, path.read_text())]
    assert users == ["internals.py"]
