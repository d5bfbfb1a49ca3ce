import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mlutils.core.distances import gaussian_kernel, squared_distances


@pytest.mark.parametrize("offset", [0, 1e9])
def test_distances_and_kernel_match_scipy_far_from_the_origin(offset):
    X, reference = np.random.default_rng(0).normal(size=(2, 30, 5)) + offset
    want = cdist(X, reference, "sqeuclidean")
    assert_allclose(squared_distances(X, reference), want, rtol=1e-10)
    assert_allclose(gaussian_kernel(want, 3), np.exp(-want / 3))
