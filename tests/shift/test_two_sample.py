import numpy as np
import pytest

from mlutils.shift.two_sample import two_sample_test


@pytest.mark.parametrize(("n", "m"), [(6, 60), (60, 6)])
def test_the_level_holds_with_unequal_sizes_skew_and_ties(n, m):
    random, p_values = np.random.RandomState(0), []
    for _ in range(150):
        rows = np.floor(random.lognormal(size=(n + m, 4)))
        p_values.append(two_sample_test(rows[:n], rows[n:], random)[0])
    assert np.mean(np.array(p_values) <= 0.05) <= 0.09
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("d", "change", "moved"),
    [
        (50, lambda Z: Z + 0.7 * np.eye(50)[3], [3]),
        (5, lambda Z: Z * [1, 2, 1, 1, 1], [1]),
        (2, lambda Z: Z @ [[1, 0.8], [0, 0.6]], []),
    ],
    ids=["one position among many", "a spread", "a correlation alone"],
)
def test_each_kind_of_shift_is_found_and_placed(d, change, moved):
    random = np.random.RandomState(0)
    X, target = random.normal(size=(2, 200, d))
    p_value, columns = two_sample_test(X, change(target), random)
    assert p_value <= 0.004
    assert np.flatnonzero(columns <= 0.05).tolist() == moved
