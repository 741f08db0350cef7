"""Stop the store at every write, sync and rename, and start again from what the disk would then hold."""

import os
import shutil
import stat

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.job import JobAction
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.jobs import open_jobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._worker.context import Context
from ansible_collections.edgefleet.jetson.plugins.module_utils._worker.settling import settle

CALLS = ("open", "fsync", "replace", "link", "symlink", "unlink", "mkdir", "rmdir")


class Disk:
    """Knows what has been synced: a file's content by its inode, and a directory's names by its own."""

    def __init__(self, root):
        self.root, self.images = root, {}
        self._names, self._contents, self._held, self._busy = {}, {}, {}, False
        for path in (root, *root.rglob("*")):
            if not path.is_symlink():
                self._remember(path)

    def _inode(self, path):
        inode = os.lstat(path).st_ino
        if inode not in self._held:  # held open, so that its number is not given to another file
            self._held[inode] = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        return inode

    def _list(self, directory):
        return {
            entry.name: os.readlink(entry) if entry.is_symlink() else (entry.is_dir(), self._inode(entry.path))
            for entry in os.scandir(directory)
        }

    def _remember(self, path):
        if path.is_dir():
            self._names[self._inode(path)] = self._list(path)
        else:
            self._contents[self._inode(path)] = path.read_bytes()

    def _image(self, path, inode, all_names, all_contents):
        for name, entry in sorted((self._list(path) if all_names else self._names.get(inode, {})).items()):
            if isinstance(entry, str):
                yield path / name, entry
            elif entry[0]:
                yield path / name, None
                yield from self._image(path / name, entry[1], all_names, all_contents)
            else:
                yield path / name, (path / name).read_bytes() if all_contents else self._contents.get(entry[1], b"")

    def watch(self, monkeypatch):
        def around(name, real):
            def call(*arguments, **keywords):
                if self._busy or (name == "open" and not arguments[1] & os.O_CREAT):
                    return real(*arguments, **keywords)
                self._capture()
                result = real(*arguments, **keywords)
                self._capture(arguments[0] if name == "fsync" else None)
                return result

            return call

        for name in CALLS:
            monkeypatch.setattr(os, name, around(name, getattr(os, name)))

    def _capture(self, synced=None):
        self._busy = True
        if synced is not None:
            self._remember(type(self.root)(os.readlink(f"/proc/self/fd/{synced}")))
        # A kill; a reset that kept the names but not their data; a reset that kept only what was synced.
        for kept in ((True, True), (True, False), (False, False)):
            image = tuple(self._image(self.root, self._inode(self.root), *kept))
            telling = tuple(item for item in image if item[0].name != "progress.jsonl" and item[0].suffix != ".tmp")
            self.images.setdefault(telling, image)
        self._busy = False

    def restore(self, image):
        shutil.rmtree(self.root)
        self.root.mkdir(0o755)
        for path, content in image:
            if content is None:
                path.mkdir(0o755)
            elif isinstance(content, str):
                path.symlink_to(content)
            else:
                path.write_bytes(content)
                path.chmod(stat.S_IRUSR | stat.S_IWUSR)

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)


@pytest.mark.parametrize("action", ["first", "build", "activate", "rollback"])
def test_current_is_always_one_whole_release_and_the_next_run_finishes(device, monkeypatch, action):
    def release(version):
        return device.job(device.model("a", f"a{version}", ["app/a.plan"]), device.model("b", f"b{version}"))

    copy, releases = device.directory / "app" / "a.plan", [{}, *({"a": f"a{n}", "b": f"b{n}"} for n in (1, 2, 3))]
    before = {"first": 0, "build": 2, "activate": 2, "rollback": 2}[action]
    for version in range(1, before + 1):
        device.run(release(version))
    old, new = releases[before], releases[1 if action == "rollback" else before + 1]
    job = device.rollback() if action == "rollback" else release(before + 1)
    if action == "activate":
        device.run(job.replace(action=JobAction.STAGE))
        job = job.replace(action=JobAction.ACTIVATE)
    disk = Disk(device.directory)
    with monkeypatch.context() as watching:
        disk.watch(watching)
        assert device.run(job).failure is None
    disk.close()
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # from here on it only costs time
    device.boot, seen = "boot-2", []

    for image in disk.images.values():
        disk.restore(image)
        assert device.live() in (old, new)
        assert not copy.exists() or copy.read_text().partition("#")[0] in (old.get("a"), new["a"])
        seen.append(device.live())
        if device.store.private.exists():
            assert settle(Context(device.store, device.job(), at_boot=True)) == []
            assert device.live() in (old, new)
            assert (
                copy.read_bytes() == (device.store.current / "a.engine").read_bytes()
                if device.live()
                else not copy.exists()
            )
        files = next(iter(open_jobs(device.store)), None) or device.submit(job)
        result = device.work(job, files)
        assert (result.failure, device.live()) == (None, new)
        assert copy.read_bytes() == (device.store.current / "a.engine").read_bytes()
        assert [path.name for path in copy.parent.iterdir()] == ["a.plan"]
        assert not result.survey.work
        assert result.survey.history[-1].versions == result.survey.versions
        assert not any(engine.degraded for engine in result.survey.engines.values())

    assert old in seen
    assert new in seen
    assert len(seen) > 10
