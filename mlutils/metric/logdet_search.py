"""Choose the sparse log-det metric's two weights from the normal class alone."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from mlutils.core.neighbors import laplacian_scatter
from mlutils.core.validation import Floats


def choose_weights(
    Z: Floats,
    K: csr_array,
    base: Floats,
    first: np.ndarray,
    mu: float | None,
    lam: float | None,
) -> tuple[float, float]:
    """Fill in whichever of μ and λ is None."""
    if mu is None:
        d = len(base)
        folds = [laplacian_scatter(Z[h], K[h][:, h]) for h in (first, ~first)]
        size = np.trace(laplacian_scatter(Z, K)) / np.trace(base)
        if min(np.trace(C) for C in folds) <= 0:
            return 1 / size if size > 0 else 0.0, lam or 0.0
        grid, loss = 10 ** np.arange(-1, 7, 0.5), 0.0
        for C, held in (folds, folds[::-1]):
            values, V = eigh(C * (np.trace(base) / np.trace(C)), base)
            spread = 1 + np.outer(grid, values.clip(0))
            along = ((held @ V) * V).sum(axis=0).clip(0)
            loss += d * np.log((along / spread).sum(axis=1)) + np.log(spread).sum(1)
        mu = float(grid[np.argmin(loss)] / size)
    return mu, 0.1 if lam is None else lam
