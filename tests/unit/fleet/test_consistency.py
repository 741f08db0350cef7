"""What is written in two places is tied together here."""

import ast
import subprocess
import sys

import pytest
import yaml
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.job import Options
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._variables import (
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
    assert (CHECKOUT / "docs" / "options.md").read_text() == render(), "run `make docs`"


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
        assert all(page["doc"]["description"] and page["examples"] for page in shown.values())


def test_device_code_is_python_3_8_and_the_standard_library():
    for path in (CHECKOUT / "plugins" / "module_utils").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert {name.split(".")[0] for name in names} <= sys.stdlib_module_names, path
