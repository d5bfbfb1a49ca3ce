import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mlutils.core.scaling import Scaling


def test_unit_is_the_range_widened_for_columns_that_rarely_vary():
    ramp, rare = np.arange(101.0), np.r_[np.zeros(99), 2.0, 3.0]
    scaling = Scaling.fit(np.column_stack([ramp, rare, np.full(101, 7.0)]))
    assert_allclose(scaling.center, [50, 0, 7])
    assert_allclose(scaling.scale[:2], [100 * 1.1, 3 * 6])
    assert 18 <= scaling.scale[2] <= 110


def test_a_wild_value_is_left_out_and_clipped_only_on_request():
    X = np.r_[np.arange(100.0), 1e9][:, None]
    scaling = Scaling.fit(X)
    assert_allclose(scaling.scale, 99 * 1.1)
    assert scaling.apply(X, clip=True).max() < 1
    assert scaling.apply(X).max() > 1e6


def test_rounding_noise_is_not_variation():
    X = np.column_stack([np.arange(20.0), [0.3, 0.1 + 0.2] * 10])
    assert np.abs(Scaling.fit(X).apply(X)[:, 1]).max() < 1e-12


@settings(derandomize=True, deadline=None, max_examples=50)
@given(seed=st.integers(0, 10**6), n=st.integers(2, 60), whole=st.booleans())
def test_result_is_free_of_units_and_offsets(seed, n, whole):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n, 4))
    X = X.round() if whole else X
    factor = rng.choice([-1, 1], 4) * 10.0 ** rng.integers(-8, 8, 4)
    moved = (X + rng.normal(0, 100, 4)) * factor
    got = Scaling.fit(moved).apply(moved, clip=True) * np.sign(factor)
    assert_allclose(got, Scaling.fit(X).apply(X, clip=True), atol=1e-9)
