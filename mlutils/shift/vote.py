"""The k-nearest-neighbour vote when a row may count as more, or less, than one."""

import numpy as np

from mlutils.core.neighbors import nearest
from mlutils.core.validation import Floats, Indices

# However light the rows, a vote looks no farther than this many times k of them.
_REACH = 10


def weighted_vote(
    Z: Floats, codes: Indices, weights: Floats, queries: Floats, k: int, n_classes: int
) -> tuple[Floats, Floats]:
    """Return each query's shares of the vote, and the margin of its winning class.

    Row j stands for wⱼ > 0 rows, and the nearest rows vote until k votes are cast.
    That is k-NN on a table that holds wⱼ copies of row j, and plain k-NN when every
    weight is 1. The margin is (b − a)/(b + a), where a is the distance to the
    winning class and b to any other, as far as the vote can see.

    Examples
    --------
    >>> Z, codes, weights = np.c_[[1.0, 2, 3]], np.array([0, 1, 0]), np.r_[0.5, 2, 1]
    >>> weighted_vote(Z, codes, weights, np.c_[[0.0]], k=2, n_classes=2)[0]
    array([[0.25, 0.75]])
    """
    distances, rows = nearest(Z, min(_REACH * k, len(Z)), queries)
    cast = np.minimum(np.cumsum(weights[rows], axis=1), k)
    shares, labels = np.zeros((len(queries), n_classes)), codes[rows]
    np.add.at(shares, (np.c_[: len(queries)], labels), np.diff(cast, prepend=0))
    agrees = labels == shares.argmax(axis=1)[:, None]
    a = np.where(agrees, distances, np.inf).min(axis=1)
    b = np.where(agrees, distances[:, -1:], distances).min(axis=1)
    return shares / cast[:, -1:], (b - a) / np.where(b > 0, b + a, a + (a == 0))
