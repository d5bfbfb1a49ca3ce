"""k-means with little overhead, for the many small fits of a calibration."""

import warnings

import numpy as np
from numba import njit
from sklearn.exceptions import ConvergenceWarning

from mlutils.core.validation import Floats, Indices


def kmeans_labels(X: Floats, draws: Floats, max_iter: int = 300) -> Indices:
    """Minimise Σᵢ min_l ‖xᵢ − c_l‖² by Lloyd's steps, and return each row's cluster.

    Each row of `draws` holds a uniform random number for each centre, and gives one
    k-means++ start; the best run wins. Clusters may be empty.
    """
    runs = [_lloyd(X, start, max_iter) for start in draws]
    least = min(run[0] for run in runs)
    # The first of several equally good runs, so that rounding does not choose.
    _, labels, converged = next(run for run in runs if run[0] <= least * (1 + 1e-9))
    if not converged:
        message = f"k-means did not converge in {max_iter} steps."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return labels


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _assign(
    X: Floats, centers: Floats, cluster: int, squares: Floats, labels: Indices
) -> None:
    """Move to a cluster the rows that are nearer to it than to their own."""
    for i in range(len(X)):
        square = 0.0
        for f in range(X.shape[1]):
            square += (X[i, f] - centers[cluster, f]) ** 2
        if square < (1 - 1e-9) * squares[i]:
            squares[i], labels[i] = square, cluster


@njit(cache=True, nogil=True)
def _lloyd(X: Floats, draws: Floats, max_iter: int) -> tuple[float, Indices, bool]:
    (n, d), k = X.shape, len(draws)
    centers, labels = np.zeros((k, d)), np.zeros(n, dtype=np.intp)
    squares = np.full(n, np.inf)
    for cluster in range(k):
        odds = np.cumsum(squares) if cluster else np.arange(1.0, n + 1)
        chosen = np.searchsorted(odds, draws[cluster] * odds[-1])
        for f in range(d):
            centers[cluster, f] = X[min(chosen, n - 1), f]
        _assign(X, centers, cluster, squares, labels)
    for _ in range(max_iter):
        before, sizes, moves = squares.sum(), np.zeros(k), np.zeros((k, d))
        for i in range(n):
            sizes[labels[i]] += 1
            for f in range(d):
                moves[labels[i], f] += X[i, f] - centers[labels[i], f]
        squares[:] = np.inf
        for cluster in range(k):
            for f in range(d):
                centers[cluster, f] += moves[cluster, f] / max(sizes[cluster], 1)
            _assign(X, centers, cluster, squares, labels)
        if squares.sum() >= (1 - 1e-4) * before:
            return squares.sum(), labels, True
    return squares.sum(), labels, False
