import numpy as np
import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof import tensors


def test_seeded_inputs_are_the_same_in_fp16():
    def seeded(kind, name="x", seed=0):
        return np.frombuffer(b"".join(tensors.seeded_tensor(name, kind, 70_000, seed)), tensors.CODES[kind])

    values = seeded("fp32")
    assert (len(values), values.min() >= 0, values.max() < 1) == (70_000, True, True)
    assert np.array_equal(values, seeded("fp16"))
    assert not np.array_equal(values, seeded("fp32", seed=1))
    assert not np.array_equal(values, seeded("fp32", name="y"))
    assert set(seeded("int64")) == {1}


def test_seeded_indices_cover_their_table_and_stay_within_it():
    assert set(np.frombuffer(b"".join(tensors.seeded_tensor("ids", "int32", 1000, 0, 7)), "<i")) == set(range(7))


def test_given_inputs_are_narrowed_only_if_they_fit(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(np.array([1, -2], "<q").tobytes())
    assert b"".join(tensors.converted_tensor(path, "int64", "int32")) == np.array([1, -2], "<i").tobytes()
    path.write_bytes(np.array([1e6], "<f").tobytes())
    with pytest.raises(FleetError, match="do not fit in fp16"):
        list(tensors.converted_tensor(path, "fp32", "fp16"))
