"""Folds, p-values and thresholds that keep a promised rate of false alarms."""

import math

import numpy as np
from sklearn.utils import check_random_state

from mlutils.core.validation import Floats, Indices, Seed


def first_copies(X: Floats) -> Indices:
    """Return, for each row, the position of the first row that equals it."""
    # Adding zero turns −0.0 into 0.0, after which equal rows have equal bytes.
    rows = np.ascontiguousarray(X + 0.0).view(f"V{X.itemsize * X.shape[1]}").ravel()
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return first[inverse]


def draw_folds(X: Floats, n_folds: int, random_state: Seed) -> tuple[Indices, Indices]:
    """Return each row's fold, and how many rows leave when it is held out.

    Copies of a row leave together, or a row that was recorded twice would vouch for
    itself. A row with more than √n copies is a value that fresh rows will take too:
    it has fold −1, which is never held out, and leaves alone.
    """
    first = first_copies(X)
    copies = np.bincount(first)[first]
    common = copies > math.sqrt(len(X))
    heads = np.unique(first[~common])
    folds = np.full(len(X), -1)
    folds[heads] = check_random_state(random_state).permutation(len(heads)) % n_folds
    return folds[first], np.where(common, 1, copies)


def conformal_p_values(scores: Floats, ranked: Floats) -> Floats:
    """Return (1 + the number of `ranked` scores at or below each score) / (n + 1)."""
    return (1 + np.searchsorted(ranked, scores, side="right")) / (len(ranked) + 1)


def rejected_ranks(n_rows: int, reject_rate: float) -> int:
    """Return how many of the p-values 1/(n + 1), 2/(n + 1), … are within the rate."""
    count = np.count_nonzero(np.arange(1, n_rows + 1) / (n_rows + 1) <= reject_rate)
    if count == 0:
        raise ValueError(
            f"reject_rate={reject_rate:g} needs at least "
            f"{np.ceil(1 / reject_rate - 1 - 1e-9):.0f} rows to calibrate, but X has "
            f"n_samples={n_rows}. Raise reject_rate or give more rows."
        )
    return int(count)
