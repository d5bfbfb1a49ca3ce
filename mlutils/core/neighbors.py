"""Exact nearest neighbours and the graph that they form."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mlutils.core.parallel import block_threads, row_blocks
from mlutils.core.validation import Floats, Indices

# Squared distances this close are a tie, which the earlier row wins. Otherwise a
# change of units would reorder the neighbours on a grid, through rounding alone.
_TIE = 1 - 1e-9


def nearest(
    reference: Floats, k: int, queries: Floats | None = None
) -> tuple[Floats, Indices]:
    """Return the distances and indices of each query's k nearest reference rows.

    Without `queries`, each reference row gets its neighbours among the others.
    A float32 matrix product rules out most rows, and those that remain are measured
    exactly from their differences, so equal rows are at distance zero.
    """
    leave_out = queries is None
    if not 1 <= k <= len(reference) - leave_out:
        raise ValueError(f"{len(reference)} rows are too few for {k} neighbours.")
    reference = np.ascontiguousarray(reference)
    rows = reference if queries is None else np.ascontiguousarray(queries)
    center = np.median(reference, axis=0)
    unit = np.abs(reference - center).max() or 1.0
    coarse = ((reference - center) / unit).astype(np.float32)
    # Twice the worst rounding of the product, so that no true neighbour is lost.
    keep = np.float32(1 - 4 * (reference.shape[1] + 4) * np.finfo(np.float32).eps)
    norms = keep * np.einsum("ij,ij->i", coarse, coarse)
    squares = np.full((len(rows), k), np.inf)
    indices = np.zeros((len(rows), k), dtype=np.intp)

    def search(block: slice) -> None:
        # A query that overflows float32 gets no bound and is measured in full.
        with np.errstate(over="ignore", invalid="ignore"):
            part = ((rows[block] - center) / unit).astype(np.float32)
            bounds = (-2 * part) @ coarse.T
            bounds += norms
            own = keep * np.einsum("ij,ij->i", part, part)
        first = block.start if leave_out else -len(part)
        found = squares[block], indices[block]
        _select(rows[block], reference, bounds, own, unit**2, first, *found)

    blocks = row_blocks(len(rows), len(reference))
    with block_threads(len(blocks)) as run:
        list(run(search, blocks))
    return np.sqrt(squares), indices


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _select(
    rows: Floats,
    reference: Floats,
    bounds: NDArray[np.float32],
    own: NDArray[np.float32],
    unit: float,
    first: int,
    squares: Floats,
    indices: Indices,
) -> None:
    """Keep each row's k best; ``(bounds + own) * unit`` never exceeds a square."""
    last = squares.shape[1] - 1
    for i in range(len(rows)):
        limit = np.inf
        for j in range(len(reference)):
            if bounds[i, j] > limit or j == first + i:
                continue
            square = 0.0
            for f in range(rows.shape[1]):
                square += (rows[i, f] - reference[j, f]) ** 2
            if square >= _TIE * squares[i, last]:
                continue
            at = last
            while at > 0 and square < _TIE * squares[i, at - 1]:
                squares[i, at], indices[i, at] = squares[i, at - 1], indices[i, at - 1]
                at -= 1
            squares[i, at], indices[i, at] = square, j
            if np.isfinite(own[i]):
                limit = squares[i, last] / unit - own[i] + 1e-35


def neighbor_graph(X: Floats, k: int) -> csr_array:
    """Return the symmetric 0/1 matrix that joins each row to its k neighbours."""
    n = len(X)
    heads = nearest(X, k)[1].ravel()
    K = csr_array((np.ones(n * k), (np.repeat(np.arange(n), k), heads)), shape=(n, n))
    return K.maximum(K.T)


def laplacian_scatter(X: Floats, K: csr_array) -> Floats:
    """Return XᵀLX = ½ Σᵢⱼ Kᵢⱼ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ for a symmetric graph K."""
    X = X - X.mean(axis=0)
    scatter = X.T @ (K.sum(axis=1)[:, None] * X - K @ X)
    return (scatter + scatter.T) / 2
