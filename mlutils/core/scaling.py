"""The one rule by which ``rescale=True`` removes each column's unit and offset."""

from dataclasses import dataclass

import numpy as np

from mlutils.core.parallel import row_blocks
from mlutils.core.validation import Floats

# A value is wild when it lies this many times farther from the median than nine
# in ten of the other values do. Not a round number, so that no value of an
# integer column sits on the fence, where rounding would decide.
_FENCE = 9.87654321
# With fewer rows off the median than this, nothing can be called wild.
_ENOUGH = 10


@dataclass(frozen=True)
class Scaling:
    """Column centres and units, and the limits of the values that are not wild.

    A column's unit is its range, wild values left out, times 1 + 10/m, where m
    rows differ from the median. The standard deviation would blow up a pixel that
    is rarely inked; the range does so less, and the factor removes the rest. A
    constant column has no unit of its own, and takes the median of the others'.
    """

    center: Floats
    scale: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, X: Floats, rescale: bool = True) -> "Scaling":
        """Measure X. Without `rescale` the result only centres, for accuracy."""
        n, d = X.shape
        if not rescale:
            unlimited = np.full(d, np.inf)
            return cls(np.median(X, axis=0), np.ones(d), -unlimited, unlimited)
        measures = [_measure(X[:, block].T) for block in row_blocks(d, n)]
        center, scale, low, high = np.hstack(measures)
        varies = scale > 0
        scale[~varies] = np.median(scale[varies]) if varies.any() else 1.0
        return cls(center, scale, low, high)

    def apply(self, X: Floats, clip: bool = False) -> Floats:
        """Return a rescaled copy of X.

        Use `clip` on the rows that were measured, before learning from them: it
        pulls wild values in, so that one cell cannot decide a whole fit.
        """
        Z = np.clip(X, self.low, self.high) if clip else X.copy()
        Z -= self.center
        Z /= self.scale
        return Z


def _measure(columns: Floats) -> Floats:
    """Return the median, unit, and lowest and highest tame value of each column."""
    d, n = columns.shape
    columns = np.sort(np.ascontiguousarray(columns), axis=1)
    center = (columns[:, (n - 1) // 2] + columns[:, n // 2]) / 2
    offsets = np.abs(columns - center[:, None])
    # Values such as 0.3 and 0.1 + 0.2 differ by rounding alone.
    offsets[offsets <= 4 * np.spacing(np.abs(center))[:, None]] = 0
    n_off = np.count_nonzero(offsets, axis=1)
    usual = np.sort(offsets, axis=1)[np.arange(d), n - 1 - n_off // _ENOUGH]
    tame = offsets <= _FENCE * usual[:, None]
    low = columns.min(axis=1, where=tame, initial=np.inf)
    high = columns.max(axis=1, where=tame, initial=-np.inf)
    scale = np.where(n_off > 0, (high - low) * (1 + 10 / np.maximum(n_off, 1)), 0.0)
    return np.array([center, scale, low, high])
