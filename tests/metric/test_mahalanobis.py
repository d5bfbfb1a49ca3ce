"""Mahalanobis against NumPy's inverses and scikit-learn's shrinkage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.covariance import LedoitWolf, ShrunkCovariance

from mlutils import Mahalanobis
from mlutils.datasets import load_uci

WINE, SONAR = load_uci("wine").data, load_uci("sonar").data


@pytest.mark.parametrize("rescale", [True, False])
def test_no_shrinkage_inverts_the_covariance(rescale):
    M = Mahalanobis(0, rescale).fit(WINE).metric_
    np.testing.assert_allclose(M, np.linalg.inv(np.cov(WINE.T, bias=True)), rtol=1e-6)


def test_a_singular_covariance_gets_its_pseudo_inverse():
    X = SONAR[:30]
    expected = np.linalg.pinv(np.cov(X.T, bias=True), 1e-12)
    np.testing.assert_allclose(
        Mahalanobis(0, False).fit(X).metric_, expected, atol=1e-5
    )


@pytest.mark.parametrize("n", [30, 200])
@pytest.mark.parametrize(
    ("shrinkage", "peer"),
    [("auto", LedoitWolf()), (0.3, ShrunkCovariance(shrinkage=0.3))],
)
def test_matches_scikit_learn(n, shrinkage, peer):
    M = Mahalanobis(shrinkage, rescale=False).fit(SONAR[:n]).metric_
    np.testing.assert_allclose(M, peer.fit(SONAR[:n]).precision_, atol=1e-8)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(n=st.integers(3, 178), seed=st.integers(0, 99))
def test_units_and_offsets_do_not_matter(n, seed):
    X, units = WINE[:n], 10 ** np.random.default_rng(seed).uniform(-6, 6, 13)
    plain, moved = (pdist(Mahalanobis().fit_transform(Z)) for Z in (X, (X + 9) * units))
    np.testing.assert_allclose(moved, plain, rtol=1e-6)


@pytest.mark.parametrize("X", [load_uci("ionosphere").data, WINE[:2], np.ones((5, 3))])
def test_the_default_sees_every_direction(X):
    assert np.linalg.svd(Mahalanobis().fit(X).components_).S.min() > 1e-6


@pytest.mark.parametrize(
    ("shrinkage", "message"), [(1.5, "shrinkage must"), (0, "rows of X are equal")]
)
def test_bad_input_names_its_cause(shrinkage, message):
    with pytest.raises(ValueError, match=message):
        Mahalanobis(shrinkage).fit(np.ones((5, 3)))
