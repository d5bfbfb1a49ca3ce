import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import binomtest, rankdata
from sklearn.linear_model import Ridge

from mlutils.shift.validation import (
    calibrate,
    choose,
    choose_for_each_row,
    proportion_interval,
    remoteness,
)


@pytest.mark.parametrize(("lead", "winner"), [(0, 0), (4, 0), (5, 1)])
def test_a_rival_needs_five_rows_of_equal_weight(lead, winner):
    hits = np.array([np.arange(20) >= lead, np.ones(20)], dtype=float)
    assert choose(hits, np.ones(20)) == winner


def test_one_heavy_row_never_decides():
    hits = np.array([np.arange(20) > 0, np.ones(20)], dtype=float)
    assert choose(hits, np.r_[1e6, np.ones(19)]) == 0


def test_the_choice_follows_the_weights():
    upper = np.arange(40) < 10
    hits = np.array([~upper, upper], dtype=float)
    assert choose(hits, np.ones(40)) == 0
    assert choose(hits, np.where(upper, 9, 1 / 9)) == 1


def test_choosing_without_the_row_removes_the_winners_luck():
    rng, w, rows = np.random.default_rng(0), np.ones(50), np.arange(50)
    scores = []
    for hits in (rng.random((400, 30, 50)) < 0.5).astype(float):
        fair = hits[choose_for_each_row(hits, w, 5), rows].mean()
        scores.append([hits[choose(hits, w)].mean(), fair])
    flattered, fair = np.mean(scores, axis=0)
    assert flattered > 0.53
    assert fair == pytest.approx(0.5, abs=0.012)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 2**31))
def test_calibration_is_a_regression_read_at_the_goal(seed):
    rng = np.random.default_rng(seed)
    signs, goal, (w, hits) = rng.random((50, 2)), rng.random(2), rng.random((2, 50))
    unit = np.cov(signs.T, aweights=w, ddof=0).diagonal() ** 0.5
    line = Ridge(0.01).fit(signs / unit, hits, w / w.sum())
    v = calibrate(w, signs, goal)
    assert v.sum() == pytest.approx(1)
    assert v @ hits == pytest.approx(line.predict([goal / unit])[0], abs=1e-4)
    assert_allclose(v @ signs, goal, atol=0.02)


def test_a_constant_sign_leaves_the_weights_alone():
    v = calibrate(np.array([1.0, 3]), np.ones((2, 1)), np.array([0.5]))
    assert_allclose(v, [0.25, 0.75])


def test_remoteness_leaves_each_source_row_out_of_its_own_neighbours():
    X, X_target = np.random.default_rng(0).normal(size=(2, 30, 1))
    source = np.sort(cdist(X, X))[:, 1:4].mean(axis=1)
    target = np.sort(cdist(X_target, X))[:, :3].mean(axis=1)
    found = np.concatenate(remoteness(X, X_target))
    assert_allclose(rankdata(found), rankdata(np.r_[source, target]), atol=1)
    assert 0 < found.min() < found.max() < 1


@pytest.mark.parametrize("hits", [0, 1, 13, 20])
def test_the_interval_is_the_exact_binomial_one(hits):
    exact = binomtest(hits, 20).proportion_ci()
    assert_allclose(proportion_interval(hits / 20, 20), exact, atol=1e-9)
