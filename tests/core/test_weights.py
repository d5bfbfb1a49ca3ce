import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlutils.core.weights import effective_sample_size, flatten


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_effective_size_is_the_variance_ratio_in_any_unit(unit):
    w = np.array([0, 1, 2, 5.0])
    variance_of_weighted_mean = np.sum((w / w.sum()) ** 2)
    size = effective_sample_size(w * unit)
    assert size == pytest.approx(1 / variance_of_weighted_mean)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=20), st.floats(0, 1))
def test_flattening_never_costs_rows(weights, tau):
    flat = flatten(weights, tau)
    assert flat.mean() == pytest.approx(1)
    size = effective_sample_size(flat)
    assert effective_sample_size(weights) - 1e-9 <= size <= len(weights) + 1e-9


def test_full_flattening_revives_zero_weights():
    assert flatten([0, 2], 0).tolist() == [1, 1]


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1, np.nan], []])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        effective_sample_size(weights)
