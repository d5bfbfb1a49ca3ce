"""What held-out source rows say about the target: which τ, and how accurate."""

import numpy as np
from scipy.stats import beta

from mlutils.core.neighbors import nearest
from mlutils.core.scaling import Scaling
from mlutils.core.validation import Floats

# Standard errors by which a rival must lead. Even among equal weights that takes
# five rows on which the candidates disagree, so one heavy row never decides.
_LEAD = 2.0


def choose(hits: Floats, weights: Floats) -> int:
    """Return the first candidate (row of `hits`) that no other clearly beats."""
    gains = weights * (hits[None] - hits[:, None])
    beaten = gains.sum(axis=2) > _LEAD * np.linalg.norm(gains, axis=2)
    return int(beaten.any(axis=1).argmin())


def choose_for_each_row(hits: Floats, weights: Floats, n_groups: int) -> list[int]:
    """Choose for each row without its group, so that its score is not flattered."""
    group = np.arange(len(weights)) % n_groups
    chosen = [choose(hits, weights * (group != g)) for g in range(n_groups)]
    return [chosen[g] for g in group]


def remoteness(X: Floats, X_target: Floats) -> tuple[Floats, Floats]:
    """Return, from 0 to 1, how far each row of each sample is from the source rows."""
    scaling = Scaling.fit(np.vstack([X, X_target]))
    Z, k = scaling.apply(X, clip=True), min(3, len(X) - 1)
    source = nearest(Z, k)[0].mean(axis=1)
    target = nearest(Z, k, scaling.apply(X_target, clip=True))[0].mean(axis=1)
    unit = np.concatenate([source, target]).mean() or 1.0
    return source / (source + unit), target / (target + unit)


def calibrate(weights: Floats, signs: Floats, goal: Floats) -> Floats:
    """Return the nearest weights that sum to 1 and give `signs` the mean `goal`.

    Averaging with them equals fitting a weighted linear regression on the signs and
    reading it at the goal. Some may be negative.
    """
    v = weights / weights.sum()
    centered = signs - v @ signs
    spread = (v * centered.T) @ centered
    # The ridge serves a sign that is constant, or that repeats another.
    spread += np.diag(0.01 * spread.diagonal() + 1e-6)
    return v * (1 + centered @ np.linalg.solve(spread, goal - v @ signs))


def proportion_interval(p: float, n: float, level: float = 0.95) -> tuple[float, float]:
    """Return Clopper and Pearson's interval for a share p of n trials, n being real."""
    tail = (1 - level) / 2
    low = beta.ppf(tail, n * p, n * (1 - p) + 1) if p > 0 else 0.0
    high = beta.isf(tail, n * p + 1, n * (1 - p)) if p < 1 else 1.0
    return float(low), float(high)
