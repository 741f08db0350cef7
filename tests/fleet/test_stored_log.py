"""The release log as files: format 1."""

import json
import subprocess

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.should_run import should_run

from tests.fleet.real import real_world


@pytest.fixture
def world():
    with real_world() as world:
        world.begin(2, "a1")
        yield world


def files_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_whole(directory):
    log = LogDirectories([directory]).read()
    return [should_run(log, host, None) for host in sorted(log.hosts())]


def test_files_are_only_added_and_none_is_of_a_single_host(world):
    directory = world.checkout.log.directory
    first = files_of(directory)
    world.release("a2")
    world.run("rollback")
    assert first.items() <= files_of(directory).items()
    assert not [path for path in files_of(directory) if "r1" in path.name]


def test_a_run_with_nothing_to_do_writes_nothing(world):
    before = files_of(world.checkout.log.directory)
    world.run()
    assert files_of(world.checkout.log.directory) == before


@pytest.mark.parametrize("pattern", ["format.json", "*-began-*.json", "waves/*/*-wave-ended-*.json"])
def test_a_newer_format_is_refused_untouched(world, pattern):
    directory = world.checkout.log.directory
    path = next(directory.glob(pattern))
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    before = files_of(directory)
    with pytest.raises(FleetError, match=r"has format 2.*Upgrade edgefleet\.jetson"):
        read_whole(directory)
    assert files_of(directory) == before


def test_an_entry_of_an_unknown_kind_is_never_passed_over(world):
    directory = world.checkout.log.directory
    (directory / f"000009-frozen-{'0' * 12}.json").write_text('{"format": 2, "kind": "frozen"}')
    with pytest.raises(FleetError, match="has format 2"):
        read_whole(directory)


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: text[:40], lambda text: "[]", lambda text: text.replace('"r2"', '"r3"')],
    ids=["empty", "cut", "no entry", "edited"],
)
def test_a_damaged_entry_is_named_and_never_read_as_none(world, damage):
    path = next(world.checkout.log.directory.glob("*-began-*.json"))
    path.write_text(damage(path.read_text()))
    with pytest.raises(FleetError, match=f"{path.name} is damaged or was edited.*Restore it from git"):
        read_whole(path.parent)


def test_it_reads_the_same_after_an_editor_or_git_has_touched_it(world):
    directory = world.checkout.log.directory
    before = read_whole(directory)
    for path in files_of(directory):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (directory / ".DS_Store").write_bytes(b"\0")
    assert read_whole(directory) == before


def git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


def commit(directory):
    git(directory, "add", "--all")
    git(directory, "commit", "--message", "Release")


def test_two_peoples_entries_merge_in_git(world):
    colleague = world.clone(with_log=False)
    ours, theirs = (checkout.log.directory.parent for checkout in (world.checkout, colleague))
    git(ours, "init")
    commit(ours)
    git(ours, "clone", ours, theirs)

    world.release("a2", checkout=colleague)
    commit(theirs)
    world.release("a3")
    world.run("rollback")
    commit(ours)
    git(ours, "pull", "--no-rebase", "--no-edit", theirs)

    assert world.release("a2").hosts_with("current") == ["r1", "r2"]
