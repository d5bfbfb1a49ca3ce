import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

from mlutils.shift.vote import WeightedVote


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**31), st.integers(1, 6), st.integers(1, 4))
def test_the_vote_is_knn_on_a_table_of_copies(seed, k, parts):
    rng = np.random.default_rng(seed)
    Z, queries = rng.normal(size=(2, 40, 3))
    codes, copies = np.arange(40) % 3, rng.integers(1, 6, 40)
    knn = KNeighborsClassifier(k * parts)
    knn.fit(Z.repeat(copies, axis=0), codes.repeat(copies))
    vote = WeightedVote(Z, codes, copies / parts, k, 3)
    vote.capped = False
    shares = vote.cast(queries)[0]
    assert_allclose(shares, knn.predict_proba(queries), atol=1e-12)


@pytest.mark.parametrize(("noise", "acts_like"), [(0, 1), (0.2, 3)])
def test_heavy_rows_decide_alone_only_where_labels_are_clean(noise, acts_like):
    rng = np.random.default_rng(0)
    Z = np.c_[rng.random(400) + 2 * (np.arange(400) % 2)]
    codes, queries = (
        (Z[:, 0] > 1.5) ^ (rng.random(400) < noise),
        3 * rng.random((99, 1)),
    )
    vote = WeightedVote(Z, codes.astype(int), np.full(400, 9.0), 3, 2)
    knn = KNeighborsClassifier(acts_like).fit(Z, codes)
    assert vote.capped == (noise > 0)
    assert_allclose(vote.cast(queries)[0], knn.predict_proba(queries))


def test_a_capped_row_takes_one_seat_at_its_full_weight():
    Z, codes, weights = np.c_[[1.0, 2, 3, 4]], np.arange(4), np.r_[6, 0.5, 3, 1]
    vote = WeightedVote(Z, codes, weights, 2, 4)
    vote.capped = True
    assert_allclose(vote.cast(np.zeros((1, 1)))[0], np.array([[6, 0.5, 1.5, 0]]) / 8)


def test_rows_too_light_to_cast_k_votes_still_share_the_vote():
    Z, weights = np.c_[[0.0, 1]], np.array([1e-6, 3e-6])
    shares = WeightedVote(Z, np.arange(2), weights, 3, 3).cast(Z[:1])[0]
    assert_allclose(shares, [[0.25, 0.75, 0]])


def test_margins_match_hand_calculation_even_at_distance_zero():
    Z, codes = np.c_[[0.0, 4, 4, 9, 9]], np.array([0, 1, 1, 0, 1])
    queries = np.c_[[0.0, 1, 9]]
    margins = WeightedVote(Z, codes, np.ones(5), 1, 2).cast(queries)[1]
    assert_allclose(margins, [1, 0.5, 0])
    outvoted = WeightedVote(Z, codes, np.ones(5), 3, 2).cast(queries[:2])[1]
    assert_allclose(outvoted, [-1, -0.5])
