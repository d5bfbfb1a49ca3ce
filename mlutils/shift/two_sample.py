"""A permutation test of whether two samples share a distribution."""

import numpy as np
from scipy.stats import rankdata

from mlutils.core.distances import gaussian_kernel, squared_distances
from mlutils.core.validation import Floats
from mlutils.ratio.kernel import typical_distance

_ROWS, _CENTERS, _SHUFFLES = 2000, 64, 499


def two_sample_test(
    X: Floats, X_target: Floats, random: np.random.RandomState
) -> tuple[float, Floats]:
    """Return a p-value for any shift, and one for each column, adjusted for the rest.

    Each statistic is a gap between the samples' means of some function of the
    pooled ranks: the largest gap in any column's position or spread, the sum of
    squares of each, and that of Gaussian bases of two widths, which see how the
    columns vary together. The smallest of their p-values is itself ranked among the
    shuffles, so the level is exact at any sample sizes. At most 2,000 random rows
    of each sample take part.
    """
    samples = [rows[random.permutation(len(rows))[:_ROWS]] for rows in (X, X_target)]
    n, total = len(samples[0]), sum(map(len, samples))
    # Nothing below may depend on which sample a row came from.
    order = random.permutation(total)
    ranks = rankdata(np.vstack(samples)[order], axis=0) / (total + 1) - 0.5
    shuffler = np.random.default_rng(random.randint(2**31))
    labels = np.tile((order < n).astype(float), (_SHUFFLES + 1, 1))
    shuffler.permuted(labels[1:], axis=1, out=labels[1:])

    def gaps(F: Floats) -> Floats:
        return (labels @ (F - F.mean(axis=0))) ** 2

    # The floor stops one row of a rarely varying column from passing for a shift.
    floor = 0.1 / min(n, total - n)
    position, spread = (gaps(F) / (F.var(axis=0) + floor) for F in (ranks, abs(ranks)))
    columns = np.maximum(position, spread)
    statistics = [columns.max(axis=1), position.sum(axis=1), spread.sum(axis=1)]
    squares = squared_distances(ranks, ranks[:_CENTERS])
    typical = typical_distance(ranks, ranks[:0])
    for width in (typical**2, typical**2 / 8):
        F = gaussian_kernel(squares, width)
        # Whitened bases give the maximum mean discrepancy, in Nyström's approximation.
        values, V = np.linalg.eigh(F[:_CENTERS])
        statistics.append(gaps(F @ (V / np.sqrt(values + 1e-6))).sum(axis=1))
    smallest = np.min([_tail(each, each) for each in statistics], axis=0)
    # Ties, which would raise the least possible p-value, go to the larger statistics.
    size = np.sum([each / (each.mean() + 1e-9) for each in statistics], axis=0)
    score = -smallest - _tail(size, size) / (2 * _SHUFFLES)
    p_value = _tail(score, score[:1])[0]
    return float(p_value), _tail(statistics[0], columns[0])


def _tail(null: Floats, values: Floats) -> Floats:
    """Return the share of `null` that reaches each value, counting near ties."""
    below = np.searchsorted(np.sort(null), values - 1e-9 * (abs(values) + 1))
    return (len(null) - below) / len(null)
