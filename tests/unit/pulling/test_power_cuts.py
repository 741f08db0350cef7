"""The power fails before each write of one pull in turn, from the order's arrival to its report."""

import itertools
import shutil

import pytest

from tests.chaos.disk import KILL, LOSES_ALL, LOSES_DATA, Disk
from tests.fleet.pulling import pulling_world


def images_during_a_pull(board, disk, kept):
    """What a cut would leave, at each moment at which that is something new."""
    images = []
    with pytest.MonkeyPatch.context() as patch:
        disk.watch(patch, lambda call: images.append(disk.image(kept)))
        board.poll()
    return [image for image, _ in itertools.groupby(images)]


@pytest.mark.parametrize("kept", [KILL, LOSES_DATA, LOSES_ALL], ids=["kill", "loses data", "loses all"])
def test_a_power_cut_at_each_step_loses_nothing(kept):
    with pulling_world() as world:
        world.begin(1, "a1")
        world.enroll("r1")
        world.release("a2")
        board, disk = world.boards["r1"], Disk(world.boards["r1"].directory)
        world.oracle.job_began = world.oracle.job_ended = lambda *_: None  # it knows only time that runs forward
        shutil.copytree(world.store, world.directory / "as it was")
        images = images_during_a_pull(board, disk, kept)
        assert len(images) > 30

        for image in images:
            disk.restore(image)
            board.switch_off()
            board.is_on = True
            board.reports.clear()
            shutil.copytree(world.directory / "as it was", world.store, dirs_exist_ok=True)
            assert board.live() in ({"a": "a1"}, {"a": "a2"})
            board.poll()
            assert board.live() == {"a": "a2"}
            assert b'"outcome":{' in board.reports[-1]
            assert b'"outcome":{"failure"' not in board.reports[-1]
        disk.close()
        assert world.run().statuses == {"r1": "current"}
