import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from mlutils.datasets import load_uci, select_biased

WINE = load_uci("wine").data


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, len(WINE) - 1), st.floats(0, 10), st.integers(0, 1000))
def test_split_is_a_partition_of_the_right_sizes(n, strength, seed):
    source, target, weights = select_biased(WINE, n, strength, seed)
    assert len(source) == len(weights) == n
    assert sorted([*source, *target]) == list(range(len(WINE)))
    assert weights.min() > 0 and weights.mean() == pytest.approx(1)


def test_weights_are_the_observed_odds_of_joining_the_target():
    X = np.arange(8.0)[:, None]
    rng = np.random.RandomState(0)
    draws = [select_biased(X, 3, 1, rng, along=X[:, 0]) for _ in range(1500)]
    share = np.bincount(np.concatenate([draw[0] for draw in draws])) / len(draws)
    log_odds = np.log((1 - share) / share)
    z = norm.ppf((np.arange(8) + 0.5) / 8)
    np.testing.assert_allclose(log_odds - log_odds.mean(), z, atol=0.15)
    source, _, weights = draws[0]
    np.testing.assert_allclose(weights, np.exp(z[source]) / np.exp(z[source]).mean())


def test_default_direction_is_the_first_principal_component():
    centered = WINE - WINE.mean(axis=0)
    axis = np.linalg.svd(centered)[2][0]
    axis *= np.sign(axis[np.abs(axis).argmax()])
    expected = select_biased(WINE, 50, along=centered @ axis)[0]
    assert (select_biased(WINE, 50)[0] == expected).all()
    assert (select_biased(WINE + 1e9, 50)[0] == expected).all()


def test_equal_rows_get_equal_weights():
    source, _, weights = select_biased(np.tile(WINE[:3], (30, 1)), 45)
    assert len(set(zip(source % 3, weights, strict=True))) == 3


def test_no_strength_gives_flat_weights():
    assert (select_biased(WINE, 50, strength=0)[2] == 1).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"n must be an integer in \[1, 177\]"):
        select_biased(WINE, 178)
    with pytest.raises(ValueError, match="along has shape"):
        select_biased(WINE, 10, along=[1, 2])
