"""Pairs of rows that the user knows to be similar."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mlutils.core.validation import Indices


def check_pairs(similar_pairs: ArrayLike, n_rows: int) -> Indices:
    """Return the pairs as an (m, 2) array of row positions."""
    pairs = np.asarray(similar_pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise ValueError(
            "similar_pairs must hold integer row positions in shape (n_pairs, 2); "
            f"got {pairs.dtype} in shape {pairs.shape}."
        )
    if ((pairs < 0) | (pairs >= n_rows)).any():
        raise ValueError(f"similar_pairs must hold positions from 0 to {n_rows - 1}.")
    return pairs.astype(np.intp)


def pairs_within(pairs: Indices, kept: NDArray[np.bool_]) -> Indices:
    """Return the pairs whose rows are both kept, numbered among the kept rows."""
    return (np.cumsum(kept) - 1)[pairs[kept[pairs].all(axis=1)]]
