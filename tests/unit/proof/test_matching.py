import itertools

import numpy as np
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.reference import Presence
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.rows import _maximum_matching
from ansible_collections.edgefleet.jetson.plugins.module_utils._proof.values import RelativeError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.findings import ErrorLimits
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._onnx.row_candidates import find_candidates
from hypothesis import given, settings
from hypothesis import strategies as st

PLACES = st.integers(0, 4)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(PLACES, PLACES), unique=True))
def test_as_many_rows_are_matched_as_can_be(pairs):
    edges = {left: [right for each, right in pairs if each == left] for left in range(5)}
    found = _maximum_matching(edges, pairs)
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


def test_a_row_that_roams_near_the_end_of_a_top_k_may_drop_out():
    reference = np.array([[label, 0.9 - label / 1000] for label in range(20)])
    risen = reference[[*range(5), 15, *range(5, 15), *range(16, 20)]]
    newcomer = np.vstack([reference[:19], [99, 0.88]])
    limits = ErrorLimits(limit=0.05, amplitude=2**-7, floor=2e-5)

    def marginal(*trials):
        places = find_candidates(reference, trials, [], np.zeros(2, bool), limits, is_sorted=True).places
        return np.flatnonzero(places[:, 2] == Presence.MARGINAL).tolist()

    assert marginal(risen, newcomer) == [15, 19]
    assert marginal(risen, reference) == []
