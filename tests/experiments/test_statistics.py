import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mlutils.experiments import mean_interval, paired_difference

A, B = np.random.default_rng(0).normal(size=(2, 12))
RESULTS = pd.DataFrame(
    {"method": ["a"] * 12 + ["b"] * 12, "repeat": [*range(12)] * 2, "v": [*A, *B]}
)


def test_intervals_match_scipy_whatever_the_row_order():
    results = RESULTS.sample(frac=1, random_state=0)
    single = mean_interval(results, "v", "method", level=0.9).loc["a", ["low", "high"]]
    assert_allclose(single, stats.ttest_1samp(A, 0).confidence_interval(0.9))
    paired = paired_difference(results, "v", baseline="a").loc["b", ["low", "high"]]
    assert_allclose(paired, stats.ttest_rel(B, A).confidence_interval())


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (RESULTS[1:], "no result for the baseline"),
        (pd.concat([RESULTS, RESULTS]), "Several rows"),
        (RESULTS.assign(v=np.nan), "missing values"),
    ],
)
def test_broken_pairs_are_refused(results, message):
    with pytest.raises(ValueError, match=message):
        paired_difference(results, "v", baseline="a")
