"""A delta, made and undone, and what a device makes of one that is not sound."""

import contextlib
import hashlib
import io
import random
import tracemalloc
import zlib

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Delta
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.blobs import Blobs
from ansible_collections.edgefleet.jetson.plugins.module_utils._store.layout import Store
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.delta import HEADER, MAGIC, Piece, patched
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.digests import DigestCache
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._deltas.encoding import File, encode
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._deltas.layout import ByteRange, spans_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.virtual_fleet import models

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def values(count, seed, kind):
    """Two of one seed differ by little, as weights do after some training."""
    noise = random.Random(seed).randbytes(count)
    if kind == "nudged":
        return bytes(byte ^ 1 if index % 4 == 0 else byte for index, byte in enumerate(noise))
    return {"noise": noise, "zeros": bytes(count), "ones": b"\xff" * count}[kind]


_CONTENTS = st.builds(
    values,
    st.sampled_from([8, 1024, 1032, 20000]),
    st.integers(0, 2),
    st.sampled_from(["noise", "nudged", "zeros", "ones"]),
)
FILES = st.lists(st.tuples(_CONTENTS, st.sampled_from([0, 1, 2, 4, 8])), max_size=6)


def file_of(parts):
    spans, source = [], io.BytesIO()
    for content, width in parts:
        spans.append(ByteRange(source.tell(), source.write(content), width))
    return File(source, spans)


def delta_of(old, new):
    return b"".join(encode(old, new))


def deflated(content):
    return zlib.compress(content)[2:-4]


def undone(old, delta, size):
    """As far as it goes."""
    found = b""
    with contextlib.suppress(FleetError):
        for block in patched(old.source, io.BytesIO(delta), size):
            found += block
    return found


@seeded
@given(FILES.map(file_of), FILES.map(file_of))
def test_either_file_is_made_from_the_other(first, second):
    for old, new in ((first, second), (second, first)):
        content = new.source.getvalue()
        assert undone(old, delta_of(old, new), len(content)) == content


@seeded
@given(FILES.map(file_of), FILES.map(file_of), st.floats(0, 1), st.binary(max_size=4), st.booleans(), st.booleans())
def test_one_that_is_cut_or_garbled_never_gives_more_than_the_stated_size(old, new, place, junk, is_cut, is_inside):
    delta, size = delta_of(old, new), len(new.source.getvalue())
    sound = zlib.decompress(delta, -zlib.MAX_WBITS) if is_inside else delta
    at = int(len(sound) * place**4)  # mostly near the headers
    damaged = sound[:at] + junk + (b"" if is_cut else sound[at + len(junk) :])
    assert len(undone(old, deflated(damaged) if is_inside else damaged, size)) <= size


@seeded
@given(
    st.lists(
        st.tuples(
            st.integers(0, 3), st.integers(0, 9), st.integers(0, 200), st.integers(0, 2**64 - 1) | st.integers(0, 99)
        )
    )
)
def test_no_header_reaches_past_either_file(headers):
    delta = deflated(MAGIC + b"".join(HEADER.pack(*header) for header in headers) + bytes(5000))
    assert len(undone(file_of([(bytes(100), 1)]), delta, 150)) <= 150


@seeded
@given(st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_the_spans_of_a_damaged_onnx_still_cover_each_byte_once(tmp_path_factory, place, junk):
    path = models.tiny(tmp_path_factory.mktemp("damaged") / "m.onnx")
    content = path.read_bytes()
    at = int(len(content) * place)
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    spans = spans_of(path, path, None)
    assert [0, *(span.offset + span.length for span in spans)] == [
        *(span.offset for span in spans),
        path.stat().st_size,
    ]


def test_neither_side_holds_the_file(tmp_path):
    size, paths = 48 << 20, [tmp_path / "old", tmp_path / "new"]
    for seed, path in enumerate(paths):
        path.write_bytes(random.Random(seed).randbytes(size))
    with paths[0].open("rb") as old, paths[1].open("rb") as new, (tmp_path / "delta").open("w+b") as delta:
        tracemalloc.start()
        delta.writelines(encode(*(File(source, [ByteRange(0, size, 4)]) for source in (old, new))))
        delta.seek(0)
        made = sum(map(len, patched(old, delta, size)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert made == size
    assert peak < size / 3


OLD, NEW = values(20000, 0, "noise"), values(20000, 0, "nudged")
SOUND = delta_of(file_of([(OLD, 4)]), file_of([(NEW, 4)]))


@pytest.mark.parametrize(
    ("base", "delta", "works"),
    [
        pytest.param(OLD, SOUND, True, id="sound"),
        pytest.param(OLD[::-1], SOUND, False, id="a damaged base"),
        pytest.param(None, SOUND, False, id="no base"),
        pytest.param(OLD, SOUND[:-40], False, id="cut"),
        pytest.param(OLD, deflated(MAGIC + HEADER.pack(Piece.COPY, 1, len(OLD), 0)), False, id="of another file"),
    ],
)
def test_a_device_keeps_the_right_file_or_nothing(tmp_path, base, delta, works):
    store = Store(tmp_path / "store").create()
    blobs = Blobs(store, DigestCache(store.digests))
    old, new, changes = (hashlib.sha256(content).hexdigest() for content in (OLD, NEW, delta))
    blobs.receive(changes, len(delta), 0, io.BytesIO(delta))
    if base:
        blobs.path(old).write_bytes(base)

    assert blobs.patch(new, len(NEW), Delta(old, changes, len(delta))) == works

    assert blobs.received_bytes().keys() - {old} == ({new} if works else set())
    assert not store.patched.exists()
