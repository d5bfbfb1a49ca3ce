"""The distance to the k-th nearest normal row."""

from typing import Any

import numpy as np

from mlutils.core.neighbors import NeighborIndex, nearest
from mlutils.core.validation import Floats, Indices, Seed, check_number
from mlutils.oneclass.base import Detector, Mask
from mlutils.oneclass.calibration import first_copies


class KNNDistance(Detector):
    """Score x by s(x) = the distance to its k-th nearest training row.

    Every training row serves as a neighbour; only the metric is learnt on one fold.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        k. "auto" maximises the leave-one-out likelihood n log k − d Σᵢ log rᵢₖ of
        the distinct rows over k ≤ 50, where rᵢₖ is row i's k-th distance.
    metric, reject_rate, calibration, random_state
        See :class:`~mlutils.oneclass.base.Detector`, also for shared attributes.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(199, 2))
    >>> detector = KNNDistance().fit(X)
    >>> detector.predict([[0, 0], [0, 9]]).tolist()
    [1, -1]
    >>> detector.p_values([[0, 9]]).tolist()
    [0.005]
    >>> detector.explain([[0, 9]]).idxmax(axis=1).tolist()
    ['x1']
    """

    _leaves_out = True

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        metric: Any = None,
        reject_rate: float = 0.1,
        calibration: int | None = 5,
        random_state: Seed = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric, self.reject_rate = metric, reject_rate
        self.calibration, self.random_state = calibration, random_state

    def _check_parameters(self, n_rows: int) -> None:
        super()._check_parameters(n_rows)
        check_number("n_neighbors", self.n_neighbors, 1, integer=True, also=["auto"])
        if not isinstance(self.n_neighbors, str) and self.n_neighbors >= n_rows:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} needs at least {self.n_neighbors + 1} "
                f"rows, but X has {n_rows}."
            )

    def _describe(self, Z: Floats, X: Floats) -> None:
        self._index, self._rows = NeighborIndex(Z), X
        if isinstance(self.n_neighbors, str):
            self.n_neighbors_ = _likeliest_k(Z[np.unique(first_copies(X))])
        else:
            self.n_neighbors_ = self.n_neighbors

    def _score(self, Z: Floats) -> Floats:
        return self._index.query(self.n_neighbors_, Z)[0][:, -1]

    def _held_out(self, Z: Floats, held: Mask, copies: Indices) -> Floats:
        Z, copies, scores = Z[held], copies[held], np.empty(held.sum())
        for count in np.unique(copies):
            k = min(self.n_neighbors_ + count, len(self._rows))
            scores[copies == count] = self._index.query(k, Z[copies == count])[0][:, -1]
        return scores

    def _anchors(self, Z: Floats) -> Floats:
        return self._rows[self._index.query(self.n_neighbors_, Z)[1][:, -1]]


def _likeliest_k(Z: Floats) -> int:
    n, d = Z.shape
    if n == 1:
        return 1
    k = np.arange(1, min(n - 1, 50) + 1)
    radii = np.maximum(nearest(Z, len(k))[0], 1e-300)
    return int(k[np.argmax(n * np.log(k) - d * np.log(radii).sum(axis=0))])
