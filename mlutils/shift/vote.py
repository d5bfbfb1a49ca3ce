"""The k-nearest-neighbour vote when a row may count as more, or less, than one."""

import numpy as np

from mlutils.core.neighbors import nearest
from mlutils.core.validation import Floats, Indices

# However light the rows, a vote looks no farther than this many times k of them.
_REACH = 10


class WeightedVote:
    """Row j fills wⱼ > 0 of the k seats, and the nearest rows are seated first.

    That is k-NN on a table that holds wⱼ copies of row j, and plain k-NN when every
    weight is 1. But a heavy row then decides alone, as in 1-NN. So where 1-NN has
    the worse leave-one-out accuracy, the vote is `capped`: no row takes more than
    one seat, and a heavy row's seat counts wⱼ times instead.

    Examples
    --------
    >>> Z, codes = np.c_[[1.0, 2, 5, 6]], np.array([0, 0, 1, 1])
    >>> vote = WeightedVote(Z, codes, np.array([0.25, 0.5, 3, 1]), k=3, n_classes=2)
    >>> vote.cast(np.zeros((1, 1)))[0]
    array([[0.25, 0.75]])
    """

    def __init__(
        self, Z: Floats, codes: Indices, weights: Floats, k: int, n_classes: int
    ) -> None:
        self.Z, self.codes, self.weights = Z, codes, weights
        self.k, self.n_classes, self.capped = k, n_classes, False
        if weights.max() > 1 and len(Z) > k:
            labels = codes[nearest(Z, k)[1]]
            winners = self._tally(labels, np.ones(labels.shape)).argmax(axis=1)
            self.capped = np.sum(labels[:, 0] == codes) < np.sum(winners == codes)

    def cast(self, queries: Floats) -> tuple[Floats, Floats]:
        """Return each query's shares of the vote, and its winning class's margin.

        The margin is (b − a)/(b + a), where a is the distance to the winning class
        and b to any other, as far as the vote can see.
        """
        distances, rows = nearest(self.Z, min(_REACH * self.k, len(self.Z)), queries)
        w, labels = self.weights[rows], self.codes[rows]
        seats = np.minimum(w, 1) if self.capped else w
        taken = np.diff(np.minimum(np.cumsum(seats, axis=1), self.k), prepend=0)
        shares = self._tally(labels, taken * w / seats)
        agrees = labels == shares.argmax(axis=1)[:, None]
        a = np.where(agrees, distances, np.inf).min(axis=1)
        b = np.where(agrees, distances[:, -1:], distances).min(axis=1)
        return shares, (b - a) / np.where(a + b > 0, a + b, 1)

    def _tally(self, labels: Indices, votes: Floats) -> Floats:
        totals = np.zeros((len(labels), self.n_classes))
        np.add.at(totals, (np.c_[: len(labels)], labels), votes)
        return totals / totals.sum(axis=1, keepdims=True)
