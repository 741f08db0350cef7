import hashlib
import io

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.blobs import Blobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._system import meter
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.digests import DigestCache

CONTENT = bytes(range(256)) * 40
DIGEST, SIZE = hashlib.sha256(CONTENT).hexdigest(), len(CONTENT)


@pytest.fixture
def blobs(device):
    return Blobs(device.store.create(), DigestCache(device.store.digests))


def test_a_cut_keeps_every_byte_that_came(blobs):
    assert not blobs.receive(DIGEST, SIZE, 0, io.BytesIO(CONTENT[:777]))
    assert blobs.lacking({DIGEST: SIZE}) == {DIGEST: 777}
    assert blobs.receive(DIGEST, SIZE, 777, io.BytesIO(CONTENT[777:]))
    assert blobs.require(DIGEST).read_bytes() == CONTENT


@pytest.mark.parametrize("offset", [0, 777])
def test_other_bytes_are_never_used_and_the_file_starts_again(blobs, offset):
    blobs.receive(DIGEST, SIZE, 0, io.BytesIO(bytes(offset)))
    assert not blobs.receive(DIGEST, SIZE, offset, io.BytesIO(CONTENT[offset:] if offset else bytes(SIZE)))
    assert blobs.lacking({DIGEST: SIZE}) == {DIGEST: 0}


def test_a_sender_whose_offset_another_has_passed_writes_nothing(blobs):
    blobs.receive(DIGEST, SIZE, 0, io.BytesIO(CONTENT[:777]))
    assert not blobs.receive(DIGEST, SIZE, 0, io.BytesIO(CONTENT))
    assert blobs.received_bytes() == {DIGEST: 777}


def test_the_rate_leaves_out_what_was_there_before(monkeypatch):
    clock, lines = [0], []
    monkeypatch.setattr(meter.time, "monotonic", lambda: clock[0])
    counting = meter.Meter(lines.append)
    for clock[0], done in ((1, 410e6), (10, 420e6)):
        counting.add(10e6, done, 600e6)
    assert lines == ["420 of 600 MB, 2.00 MB/s, 1:30 left"]


def test_only_a_digest_names_a_file(blobs):
    with pytest.raises(FleetError):
        blobs.receive("../../escape", 1, 0, io.BytesIO(b"x"))
