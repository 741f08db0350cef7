"""A directory that knows what a loss of power would leave of it."""

import os
import shutil
from pathlib import Path

_CALLS = ("open", "fsync", "replace", "link", "symlink", "unlink", "mkdir", "rmdir")
# Whether the names and the data that were not synced are kept: by a kill, and by two kinds of reset.
KILL, LOSES_DATA, LOSES_ALL = (True, True), (True, False), (False, False)


class Disk:
    """A file's synced content is kept by its inode, and a directory's synced names by its own."""

    def __init__(self, root):
        self.root, self._held, self._inside = root, {}, False
        self._take_as_synced()

    def _take_as_synced(self):
        self.close()
        self._names, self._contents = {}, {}
        for path in (self.root, *self.root.rglob("*")):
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

    def _walk(self, path, inode, all_names, all_contents):
        for name, entry in sorted((self._list(path) if all_names else self._names.get(inode, {})).items()):
            if isinstance(entry, str):
                yield path / name, entry
            elif entry[0]:
                yield path / name, None
                yield from self._walk(path / name, entry[1], all_names, all_contents)
            else:
                yield path / name, (path / name).read_bytes() if all_contents else self._contents.get(entry[1], b"")

    def image(self, kept):
        return tuple(self._walk(self.root, self._inode(self.root), *kept))

    def watch(self, monkeypatch, before_write):
        """`before_write` gets the name of each call. If it returns False, the call is left out."""

        def around(name, real):
            def call(*arguments, **keywords):
                if self._inside or (name == "open" and not arguments[1] & os.O_CREAT):
                    return real(*arguments, **keywords)
                if before_write(name) is False:
                    return None
                if name == "fsync":  # the real one would only cost time
                    return self._remember(Path(os.readlink(f"/proc/self/fd/{arguments[0]}")))
                return real(*arguments, **keywords)

            return call

        for name in _CALLS:
            monkeypatch.setattr(os, name, around(name, getattr(os, name)))

    def restore(self, image):
        self._inside = True
        shutil.rmtree(self.root)
        self.root.mkdir(0o755)
        for path, content in image:
            if content is None:
                path.mkdir(0o755)
            elif isinstance(content, str):
                path.symlink_to(content)
            else:
                path.write_bytes(content)
                path.chmod(0o600)
        self._take_as_synced()
        self._inside = False

    def let_go(self):
        """Of the files that no image can hold any more."""
        known = {entry[1] for names in self._names.values() for entry in names.values() if isinstance(entry, tuple)}
        for inode in [each for each, held in self._held.items() if each not in known and not os.fstat(held).st_nlink]:
            os.close(self._held.pop(inode))
            self._names.pop(inode, None)
            self._contents.pop(inode, None)

    def close(self):
        while self._held:
            os.close(self._held.popitem()[1])
