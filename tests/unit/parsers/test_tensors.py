import math

import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines import tensors
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError


def exported(path, **outputs):
    entries = (
        f'  {{ "name" : "{name}"\n  , "dimensions" : "1"\n  , "values" : [ {values} ]\n  }}'
        for name, values in outputs.items()
    )
    path.write_text("[\n" + ",\n".join(entries) + "\n]\n")
    return path


def test_exported_outputs_need_not_be_json(tmp_path):
    found = dict(tensors.exported_outputs(exported(tmp_path / "o", **{"a:0": "1e-03, -nan, inf, -inf", "b[0]": ""})))
    assert {name: list(map(str, each)) for name, each in found.items()} == {
        "a:0": ["0.001", "nan", "inf", "-inf"],
        "b[0]": [],
    }
    assert [tensors.is_finite(each) for each in found.values()] == [False, True]


def test_a_large_output_is_read_across_blocks(tmp_path):
    path = exported(tmp_path / "o", y=", ".join(map(str, range(400_000))))
    assert list(dict(tensors.exported_outputs(path))["y"]) == list(range(400_000))


@pytest.mark.parametrize("damage", [lambda text: "", lambda text: text[:-12], lambda text: text.replace("2", "x")])
def test_a_damaged_export_is_an_error(tmp_path, damage):
    path = exported(tmp_path / "o", y="1, 2, 3")
    path.write_text(damage(path.read_text()))
    with pytest.raises(FleetError, match="cannot be read"):
        list(tensors.exported_outputs(path))


def test_relative_error_is_numpys():
    random = np.random.default_rng(0)
    reference = random.normal(size=150_000)
    values = reference + random.normal(scale=0.01, size=150_000)
    expected = np.linalg.norm(values - reference) / np.linalg.norm(reference)
    assert tensors.relative_error(values.tolist(), reference.tolist()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "reference", "error"),
    [
        ([1e-7], [0], 0.01),
        ([], [], 0),
        ([math.nan, 3], [math.nan, 2], 0.5),
        ([math.nan, 2], [1, 2], math.inf),
        ([1], [1, 1], math.inf),
    ],
)
def test_relative_error_at_the_edges(values, reference, error):
    assert tensors.relative_error(values, reference) == pytest.approx(error)


def test_seeded_inputs_are_the_same_in_fp16():
    def seeded(kind, name="x", seed=0):
        return np.frombuffer(b"".join(tensors.seeded_tensor(name, kind, 70_000, seed)), tensors.CODES[kind])

    values = seeded("fp32")
    assert (len(values), values.min() >= 0, values.max() < 1) == (70_000, True, True)
    assert np.array_equal(values, seeded("fp16"))
    assert not np.array_equal(values, seeded("fp32", seed=1))
    assert not np.array_equal(values, seeded("fp32", name="y"))
    assert set(seeded("int64")) == {1}


def test_given_inputs_are_narrowed_only_if_they_fit(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(np.array([1, -2], "<q").tobytes())
    assert b"".join(tensors.converted_tensor(path, "int64", "int32")) == np.array([1, -2], "<i").tobytes()
    path.write_bytes(np.array([1e6], "<f").tobytes())
    with pytest.raises(FleetError, match="do not fit in fp16"):
        list(tensors.converted_tensor(path, "fp32", "fp16"))
