"""The oldest and the newest ansible-core, and the checks of Ansible's own tools. `make ansibles` installs them."""

import os
import re
import subprocess

import pytest

import edgefleet
from edgefleet import inventory, playbook
from tests.site import CHECKOUT, snapshot, tiny_model

# The others download their tools.
OFFLINE_SANITY = [
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception"),
    *("no-illegal-filenames", "no-smart-quotes", "replace-urlopen", "shebang", "symlinks", "use-argspec-type-path"),
    "use-compat-six",
]


def programs(which):
    directory = CHECKOUT / ".cache" / f"ansible-{which}"
    if not (directory / "installed").exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "run `make ansibles`, with Python 3.12 or later"
        )
    return directory / "bin"


def run(directory, program, *arguments, **environment):
    environment = {**os.environ, "PATH": f"{programs('newest')}:{os.environ['PATH']}", "PYTHONPATH": "", **environment}
    done = subprocess.run(
        [programs("newest") / program, *arguments],
        cwd=directory,
        env=environment,
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_the_headline_command(make_site, which):
    site = make_site(login="operator", canary="orin-nano-jp6.2", second="orin-nano-jp6.2", five="xavier-nx-jp5.1")
    site.programs = programs(which)
    site.use_own_cache()
    said = subprocess.run([site.programs / "ansible", "--version"], input="", capture_output=True, text=True).stdout
    minor = int(re.search(r"core 2\.(\d+)", said)[1])
    assert minor == 18 if which == "oldest" else minor >= 20
    site.declare(trt_engines_models=[tiny_model(precision="fp16", check=True)], jetson_power_lock_clocks=True)
    site.declare(edgefleet_hosts="orin_fleet")
    (site.directory / "after.yml").write_text("- ansible.builtin.debug: {msg: 'it is {{ rollout_turn.status }}'}\n")
    site.declare("second", rollout_after_tasks="after.yml", trt_engines_project_dir=str(site.directory))
    too_new = which == "newest" and site.on("five", "python3", "-V").startswith("Python 3.8")
    headline = (str(CHECKOUT / "rebuild_engines.yml"), "-l", "orin_fleet")

    output = site.run(*headline, ok=not too_new)

    assert site.statuses() == {"canary": "current", "second": "current", "five": "failed" if too_new else "current"}
    assert ("JetPack 5 has 3.8" in output) == too_new
    assert "DEPRECATION" not in output
    assert site.loads("second") and "it is current" in output
    assert "; 0 changed" in site.run(*headline, ok=not too_new)
    roles = ("jetson_power", "tensorrt", "trt_engines")
    own = [{"ansible.builtin.include_role": {"name": f"edgefleet.jetson.{role}"}} for role in roles]
    own.append({"ansible.builtin.debug": {"var": "trt_build_facts.device"}})
    assert "clocks_locked" in site.play(own, "-l", "second")


def test_the_command_works_where_ansible_masks_a_password_in_names_and_numbers(make_site, monkeypatch):
    site = make_site(login="operator", **{"jetson-1": "orin-nano-jp6.2"})
    vault = ["encrypt_string", "--vault-password-file=vault.txt", "--name=ansible_become_password", "1"]
    (site.directory / "vault.txt").write_text("sesame")
    (site.inventory / "host_vars").mkdir(exist_ok=True)
    (site.inventory / "host_vars/jetson-1.yml").write_text(
        run(site.directory, "ansible-vault", *vault, PYTHONWARNINGS="ignore")
    )
    site.declare(trt_engines_models=[tiny_model(version="v1")])
    for name, value in {**site.environment, "ANSIBLE_PIPELINING": "false"}.items():
        monkeypatch.setenv(name, value)
    for module in (playbook, inventory):
        monkeypatch.setattr(module, "ansible_program", lambda name: str(programs("newest") / name))
    project = edgefleet.Project(site.directory, access=edgefleet.Access(vault_ids=["vault.txt"]))
    events = []

    result = project.rebuild(on_event=events.append)

    assert {name: host.versions for name, host in result.hosts.items()} == {"jetson-1": {"tiny": "v1"}}
    assert {event.host for event in events if isinstance(event, edgefleet.Progress)} == {"jetson-1"}
    assert edgefleet.HostStatus("jetson-1", "current") in events
    assert [row.name for row in project.status()] == ["jetson-1"]


def test_no_plugin_forks_ansibles_worker_or_reads_its_copy_of_the_variables():
    on_the_controller = [path for path in (CHECKOUT / "plugins").rglob("*.py") if "module_utils" not in path.parts]
    forbidden = re.compile(r"""\bos\.fork|fork_detached|multiprocessing|ProcessPool|[\[(]["']vars["']""")
    assert on_the_controller
    assert [path for path in on_the_controller if forbidden.search(path.read_text())] == []


def test_galaxy_the_documentation_and_the_sanity_tests_accept_the_collection(tmp_path):
    clone = snapshot(tmp_path / "clone")
    with (clone / "galaxy.yml").open("a") as metadata:
        metadata.write("repository: https://example.invalid/jetson\n")  # Galaxy wants one, and the project has none
    run(tmp_path, "ansible-galaxy", "collection", "build", clone)
    (tarball,) = tmp_path.glob("*.tar.gz")
    run(tmp_path, "ansible-galaxy", "collection", "install", "--force", "-p", tmp_path, tarball)
    installed = tmp_path / "ansible_collections/edgefleet/jetson"
    (tmp_path / "importer.cfg").write_text("[galaxy-importer]\nRUN_ANSIBLE_LINT = False\n")  # `make lint` does that
    python = re.search(r"3\.\d+", run(tmp_path, "python", "--version"))[0]

    imported = run(tmp_path, "python", "-m", "galaxy_importer.main", tarball, GALAXY_IMPORTER_CONFIG="importer.cfg")
    run(installed, "antsibull-docs", "lint-collection-docs", "--plugin-docs", ".")
    sanity = run(
        installed,
        "ansible-test",
        "sanity",
        "--local",
        f"--python={python}",
        *(f"--test={name}" for name in OFFLINE_SANITY),
    )

    assert "completed successfully" in imported
    assert "WARNING" not in imported and "ERROR" not in imported
    assert 'Running sanity test "action-plugin-docs"' in sanity
