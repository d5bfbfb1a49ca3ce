import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mlutils.experiments import mean_interval, paired_difference, verdict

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


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([-2, -2, -2, 0], "Replicated"),
        ([-2, -2, -2, 2], "Partly"),
        ([-2, 0, 0], "Partly"),
        ([-2, 0, 0, 0], "Not replicated"),
        ([-2, 2], "Not replicated"),
    ],
)
def test_verdicts(means, expected):
    means = np.array(means)
    assert verdict(pd.DataFrame({"low": means - 1, "high": means + 1})) == expected


def test_a_claim_in_parts_needs_them_all():
    holds, fails = (pd.DataFrame({"low": [m - 1], "high": [m + 1]}) for m in (-2, 2))
    assert verdict(holds, holds) == "Replicated"
    assert verdict(holds, fails) == "Partly"
    assert verdict(fails, fails) == "Not replicated"
