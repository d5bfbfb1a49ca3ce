import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from mlutils.solvers.mixture import mixture_shares


def test_disjoint_components_get_their_counts():
    F = np.eye(3)[[0, 0, 0, 1, 2, 2]] + 1e-30
    shares = mixture_shares(F, np.array([1, 1e-9, 5]))
    np.testing.assert_allclose(shares, [1 / 2, 1 / 6, 1 / 3])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 60), st.floats(0.01, 100))
def test_no_component_could_raise_the_likelihood(seed, n, sharpness):
    rng = np.random.default_rng(seed)
    F = np.exp(-sharpness * (rng.random((n, 1)) - rng.random(20)) ** 2)
    mass = 10 ** rng.uniform(-3, 0, 20)
    shares = mixture_shares(F, mass)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    assert np.mean(F / mass / (F / mass @ shares)[:, None], axis=0).max() < 1 + 2e-6


def test_the_step_limit_warns():
    F = np.random.default_rng(0).random((50, 10)) ** 4
    with pytest.warns(ConvergenceWarning):
        mixture_shares(F, np.ones(10), max_iter=1)
