"""The nearest-neighbour distance, relative to the local spacing of normal rows."""

import numpy as np

from mlutils.core.neighbors import NeighborIndex, nearest
from mlutils.core.validation import Floats, Indices
from mlutils.oneclass.base import Detector, Mask
from mlutils.oneclass.calibration import first_copies


class NNRatio(Detector):
    """Score x by s(x) = ‖x − x*‖ / ‖x* − NN(x*)‖, the "1-NN" method of Tax (2001).

    Here x* is the training row nearest to x, and NN(x*) is the nearest to x* that
    differs from it. Every training row serves as a neighbour; only the metric is
    learnt on one fold.

    Parameters
    ----------
    metric, reject_rate, calibration, random_state
        See :class:`~mlutils.oneclass.base.Detector`, also for the attributes.

    Examples
    --------
    >>> detector = NNRatio(calibration=None).fit([[0], [0], [1], [3]])
    >>> detector.score_samples([[-2], [4]]).tolist()
    [-2.0, -0.5]
    """

    _leaves_out = True

    def _describe(self, Z: Floats, X: Floats) -> None:
        kept, own = np.unique(first_copies(X), return_inverse=True)
        rounding = super()._resolution(Z[kept])
        while len(kept) > 1:
            self._index = NeighborIndex(Z[kept])
            self._spacing, self._next = self._index.query(min(2, len(kept) - 1))
            # Rows that differ by rounding alone, or that the metric joins, are one.
            twin = self._spacing[:, 0] <= rounding
            twin &= self._next[:, 0] < np.arange(len(kept))
            if not twin.any():
                self._rows, self._own = X[kept], own
                # In high dimension one central row is the nearest to almost all, and
                # its spacing shifts the scores of a whole fold together.
                self._level = float(np.median(self._ratios_without_self()))
                return
            kept = kept[~twin]
            own = nearest(Z[kept], 1, Z)[1][:, 0]
        raise ValueError("NNRatio needs two distinct rows, but all rows are equal.")

    def _score(self, Z: Floats) -> Floats:
        distances, indices = self._index.query(1, Z)
        return distances[:, 0] / self._spacing[indices[:, 0], 0]

    def _held_out(self, Z: Floats, held: Mask, copies: Indices) -> Floats:
        own = self._own[held]
        copy_stays = np.bincount(self._own)[own] > copies[held]
        return np.where(copy_stays, 0, self._ratios_without_self()[own])

    def _ratios_without_self(self) -> Floats:
        """Score each distinct training row among the others."""
        star = self._next[:, 0]
        # If x* has this very row as its neighbour, its spacing is to the next one.
        mutual = self._next[star, 0] == np.arange(len(star))
        return self._spacing[:, 0] / self._spacing[star, np.where(mutual, -1, 0)]

    def _anchors(self, Z: Floats) -> Floats:
        return self._rows[self._index.query(1, Z)[1][:, 0]]

    def _resolution(self, distinct: Floats) -> float:
        return 1e-9  # a ratio has no unit
