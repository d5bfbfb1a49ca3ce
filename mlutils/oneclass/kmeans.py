"""The distance to the nearest of a few cluster centres."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from mlutils.core.neighbors import NeighborIndex
from mlutils.core.validation import Floats, Seed, check_number
from mlutils.oneclass.base import Detector
from mlutils.solvers.kmeans import kmeans_labels


class KMeansDistance(Detector):
    """Score x by s(x) = the distance to the nearest k-means centre.

    Parameters
    ----------
    n_clusters : int, default=5
        The number of centres; fewer are used if there are fewer distinct rows.
    n_init : int, default=3
        The number of k-means++ starts, of which the best is kept.
    metric, reject_rate, calibration, random_state
        See :class:`~mlutils.oneclass.base.Detector`, also for shared attributes.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mean of each cluster, in the units of X.

    Examples
    --------
    >>> detector = KMeansDistance(2, calibration=None).fit([[0], [2], [10], [12]])
    >>> detector.score_samples([[4], [11.5]]).tolist()
    [-3.0, -0.5]
    """

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        n_init: int = 3,
        metric: Any = None,
        reject_rate: float = 0.1,
        calibration: int | None = 5,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters, self.n_init = n_clusters, n_init
        self.metric, self.reject_rate = metric, reject_rate
        self.calibration, self.random_state = calibration, random_state

    def _check_parameters(self, n_rows: int) -> None:
        super()._check_parameters(n_rows)
        check_number("n_clusters", self.n_clusters, 1, integer=True)
        check_number("n_init", self.n_init, 1, integer=True)

    def _describe(self, Z: Floats, X: Floats) -> None:
        shape = self.n_init, min(self.n_clusters, len(Z))
        labels = kmeans_labels(Z, check_random_state(self.random_state).random(shape))
        clusters = [labels == label for label in np.unique(labels)]
        self._index = NeighborIndex(np.array([_mean(Z[rows]) for rows in clusters]))
        self.cluster_centers_ = np.array([_mean(X[rows]) for rows in clusters])

    def _score(self, Z: Floats) -> Floats:
        return self._index.query(1, Z)[0][:, 0]

    def _anchors(self, Z: Floats) -> Floats:
        return self.cluster_centers_[self._index.query(1, Z)[1][:, 0]]


def _mean(rows: Floats) -> Floats:
    """Return a mean that is exact for equal rows."""
    return rows[0] + (rows - rows[0]).mean(axis=0)
