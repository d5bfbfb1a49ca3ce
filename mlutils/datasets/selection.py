"""Covariate shift on a real table, made by choosing the source rows with a bias."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, ndtri
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.utils import check_random_state

from mlutils.core.validation import Floats, Indices, Seed, as_floats, check_number


def select_biased(
    X: ArrayLike,
    n: int,
    strength: float = 1.0,
    random_state: Seed = 0,
    *,
    along: ArrayLike | None = None,
) -> tuple[Indices, Indices, Floats]:
    """Split a table into `n` source rows, chosen with a bias, and the target rest.

    Row i joins the source with probability πᵢ = 1 / (1 + exp(b + strength·zᵢ)),
    where b makes the probabilities sum to `n`, and zᵢ is the row's rank along the
    first principal component, mapped to a standard normal score. No label is used,
    so this is covariate shift, with the ratio w ∝ (1 − π)/π ∝ exp(strength·z).

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The whole table.
    n : int
        The exact number of source rows.
    strength : float in [0, 10], default=1
        Zero is a uniform split. For a small `n`, the two samples' mean z differ by
        about this much.
    random_state : int, RandomState or None, default=0
        The seed.
    along : array-like of shape (n_rows,), optional
        Values to rank in place of the principal component, such as a column of X.

    Returns
    -------
    source, target : ndarray
        Row numbers, in random order. The source favours low ranks.
    weights : ndarray of shape (n,)
        The true ratio at the source rows, scaled to mean 1.

    Examples
    --------
    >>> X = np.linspace(0, 1, 10_000)[:, None]
    >>> source, target, weights = select_biased(X, 2000)
    >>> weighted = np.average(X[source, 0], weights=weights)
    >>> np.round([X[source].mean(), weighted, X[target].mean()], 2).tolist()
    [0.3, 0.54, 0.55]
    """
    X = as_floats(X, "X", ensure_min_samples=2)
    check_number("n", n, 1, len(X) - 1, integer=True)
    check_number("strength", strength, 0, 10)
    if along is None:
        centered = X - X.mean(axis=0)
        axis = PCA(1, random_state=0).fit(centered).components_[0]
        # Unlike a BLAS product, this gives equal rows exactly equal values.
        along = (centered * axis).sum(axis=1)
    values = as_floats(along, "along", ensure_2d=False)
    if values.shape != (len(X),):
        raise ValueError(f"along has shape {values.shape}, but X has {len(X)} rows.")
    tilt = strength * ndtri((rankdata(values) - 0.5) / len(X))
    b = brentq(lambda b: expit(-b - tilt).sum() - n, -100, 100)
    # Systematic sampling: unlike drawing one row after another, it gives each row
    # exactly its probability, which is what makes the weights the true ones.
    rng = check_random_state(random_state)
    order = rng.permutation(len(X))
    ends = np.cumsum(expit(-b - tilt[order]))
    chosen = np.searchsorted(ends[:-1], rng.uniform() + np.arange(n))
    weights = np.exp(tilt[order[chosen]])
    return order[chosen], np.delete(order, chosen), weights / weights.mean()
