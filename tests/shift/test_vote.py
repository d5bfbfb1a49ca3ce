import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

from mlutils.shift.vote import weighted_vote


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**31), st.integers(1, 6), st.integers(1, 4))
def test_the_vote_is_knn_on_a_table_of_copies(seed, k, parts):
    rng = np.random.default_rng(seed)
    Z, queries = rng.normal(size=(2, 40, 3))
    codes, copies = np.arange(40) % 3, rng.integers(1, 6, 40)
    knn = KNeighborsClassifier(k * parts)
    knn.fit(Z.repeat(copies, axis=0), codes.repeat(copies))
    shares = weighted_vote(Z, codes, copies / parts, queries, k, 3)[0]
    assert_allclose(shares, knn.predict_proba(queries), atol=1e-12)


def test_rows_too_light_to_cast_k_votes_still_share_the_vote():
    Z, weights = np.c_[[0.0, 1]], np.array([1e-6, 3e-6])
    shares = weighted_vote(Z, np.arange(2), weights, Z[:1], 3, 3)[0]
    assert_allclose(shares, [[0.25, 0.75, 0]])


def test_margins_match_hand_calculation_even_at_distance_zero():
    Z, codes = np.c_[[0.0, 4, 4, 9, 9]], np.array([0, 1, 1, 0, 1])
    queries = np.c_[[0.0, 1, 9]]
    margins = weighted_vote(Z, codes, np.ones(5), queries, 1, 2)[1]
    assert_allclose(margins, [1, 0.5, 0])
    outvoted = weighted_vote(Z, codes, np.ones(5), queries[:2], 3, 2)[1]
    assert_allclose(outvoted, [-1, -0.5])
