import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from mlutils.datasets import make_gaussian_layout, make_two_regions


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0, 0.99), st.integers(0, 1000))
def test_ratio_is_the_quotient_of_the_two_mixtures(shift, seed):
    toy = make_two_regions(20, 5, shift, seed)
    lower, upper = (multivariate_normal([c, c]).pdf(toy.X) for c in (-2.5, 2.5))
    source = (1 + shift) * lower + (1 - shift) * upper
    target = (1 - shift) * lower + (1 + shift) * upper
    np.testing.assert_allclose(toy.weights, target / source)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(toy)).ratio(toy.X), toy.weights
    )


def test_weights_carry_the_source_to_the_target():
    toy = make_two_regions(50_000, 50_000)
    weighted = np.average(toy.X, axis=0, weights=toy.weights)
    np.testing.assert_allclose(weighted, toy.X_target.mean(axis=0), atol=0.06)
    assert toy.weights.mean() == pytest.approx(1, abs=0.04)


def test_one_rule_makes_x_decide_the_source_and_y_the_target():
    toy = make_two_regions(5000, 5000)
    assert (toy.label(toy.X) == toy.y).all()
    assert (toy.label(toy.X_target) == toy.y_target).all()
    by_x, by_y = toy.y == (toy.X > -2.5).T
    assert by_x.mean() > 0.93 and by_y.mean() < 0.55
    by_x, by_y = toy.y_target == (toy.X_target > 2.5).T
    assert by_y.mean() > 0.93 and by_x.mean() < 0.55


@pytest.mark.parametrize("layout", [1, 2])
def test_clusters_have_the_stated_moments(layout):
    data = make_gaussian_layout(layout, 20_000)
    samples = [data.X, *np.split(data.X_test, 3)]
    whiten = np.linalg.inv(np.linalg.cholesky(data.covariance))
    for rows, mean in zip(samples, [data.means[0], *data.means], strict=True):
        white = (rows - mean) @ whiten.T
        np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.03)
        np.testing.assert_allclose(np.cov(white.T), np.eye(2), atol=0.04)
    np.testing.assert_allclose(data.means[0], data.means[1:].mean(axis=0))
    assert data.is_outlier.tolist() == [False] * 20_000 + [True] * 40_000
    assert not np.isin(data.X, data.X_test).any()


def test_seed_decides_the_draw():
    for make in (make_two_regions, make_gaussian_layout):
        assert (make(2).X == make(2).X).all()
        assert (make(2).X != make(2, random_state=1).X).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="overlap"):
        make_two_regions(shift=1)
    with pytest.raises(ValueError, match="n_target"):
        make_two_regions(n_target=0)
    with pytest.raises(ValueError, match="layout"):
        make_gaussian_layout(3)
