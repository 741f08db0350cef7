import itertools

import numpy as np
from ansible_collections.edgefleet.jetson.plugins.module_utils._gate.rows import _matching
from ansible_collections.edgefleet.jetson.plugins.module_utils._gate.values import RelativeError
from hypothesis import given, settings
from hypothesis import strategies as st

PLACES = st.integers(0, 4)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(PLACES, PLACES), unique=True))
def test_as_many_rows_are_matched_as_can_be(pairs):
    edges = {left: [right for each, right in pairs if each == left] for left in range(5)}
    found = _matching(edges, pairs)
    assert set(found.items()) <= set(pairs)
    assert len(set(found.values())) == len(found)
    assert len(found) == max(len(set(enumerate(order)) & set(pairs)) for order in itertools.permutations(range(5)))


def test_the_error_as_a_whole_is_numpys():
    random, error = np.random.default_rng(0), RelativeError(abrupt=False)
    reference = random.normal(size=(3, 5000))
    values = reference + random.normal(scale=0.01, size=reference.shape)
    for got, expected in zip(values.tolist(), reference.tolist(), strict=True):
        error.add(got, expected, [0.0] * len(got))
    right = np.linalg.norm(values - reference) / np.linalg.norm(reference)
    assert error.judge("y", 0.05).errors == {"y": float(f"{right:.3g}")}
