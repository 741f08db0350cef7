"""What --exportOutput and --dumpRawBindingsToFile leave behind, in each release's form."""

import tracemalloc

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.exports import dumped_outputs, exported_outputs
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st


def exported(path, *outputs):
    entries = (b'{ "name" : "%s"\n  , "dimensions" : "%s"\n  , "values" : [ %s ]\n  }\n' % each for each in outputs)
    path.write_bytes(b"[\n  " + b", ".join(entries) + b"]\n")
    return path


def read(outputs):
    return {
        name: each and (list(each.shape), [str(value) for block in each.blocks() for value in block])
        for name, each in outputs.items()
    }


def final(shape):
    return b"Final shape is %s reported by the output allocator.\n" % shape


def test_an_export_need_not_be_json(tmp_path):
    path = exported(tmp_path / "o", (b'a"b:0', b"1x4", b"1e-03, -nan, inf, -inf"), (b"scalar", b"", b"7"))
    assert read(exported_outputs(path)) == {'a"b:0': ([1, 4], ["0.001", "nan", "inf", "-inf"]), "scalar": ([], ["7.0"])}


@pytest.mark.parametrize(
    ("dimensions", "values", "expected"),
    [
        (b"1x-1x2", final(b"1x1x2") + b"0.5, 1", ([1, 1, 2], ["0.5", "1.0"])),
        (b"1x-1x2", final(b"1x0x2"), ([1, 0, 2], [])),
        (b"1x-1x2", b"", None),
        (b"-1x-1x2", b"0, 0", None),
    ],
)
def test_an_output_whose_shape_depends_on_the_data(tmp_path, dimensions, values, expected):
    assert read(exported_outputs(exported(tmp_path / "o", (b"y", dimensions, values)))) == {"y": expected}


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary(max_size=40))
@example(b" ]\n  }\n]\n,\0\xff")
def test_uint8_is_any_bytes(tmp_path, data):
    printed = b", ".join(bytes([byte]) for byte in data)
    path = exported(tmp_path / "o", (b"mask", b"%d" % len(data), printed), (b"y", b"1", b"2"))
    assert read(exported_outputs(path, ["mask"])) == {"mask": ([len(data)], list(map(str, data))), "y": ([1], ["2.0"])}


def test_a_large_output_is_read_in_less_memory_than_it_takes(tmp_path):
    count = 1_500_000
    path = exported(tmp_path / "o", (b"y", b"%d" % count, b", ".join([b"-1.23457e-05"] * count)))
    tracemalloc.start()
    try:
        assert sum(map(len, exported_outputs(path)["y"].blocks())) == count
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("change", [(b"", b""), (b"  }\n]\n", b""), (b"2", b"x"), (b"2, ", b""), (b"2", b"2, 2")])
def test_a_damaged_export_is_an_error(tmp_path, change):
    path = exported(tmp_path / "o", (b"y", b"3", b"1, 2, 3"))
    path.write_bytes(path.read_bytes().replace(*change) if change[0] else b"")
    with pytest.raises(FleetError, match="cannot be read"):
        read(exported_outputs(path))


@pytest.mark.parametrize("half", ["fp16", "Half"])
def test_a_raw_dump_is_trusted_only_if_it_is_whole_and_its_own(tmp_path, half):
    dumps = {"y": ("1.2", "y"), "cut": ("1.3", "cut"), "a/b": ("2", "a_b"), "a:b": ("2", "a_b"), "found": ("-1.2", "f")}
    log = ""
    for name, (dimensions, file) in dumps.items():
        np.array([0.5, 2], "<e").tofile(tmp_path / f"{file}.raw")
        log += f"[I] Writing file for output binding {name} (with datatype {half} and dimensions {dimensions})"
        log += f" to {file}.raw\n"
    assert read(dumped_outputs(log, tmp_path)) == {"y": ([1, 2], ["0.5", "2.0"]), "found": None}
