"""Choosing among candidate ratios by their values at held-out rows."""

import numpy as np

from mlutils.core.validation import Floats, check_number

#: Candidates are compared on at most this many rows of each sample.
SELECTION_ROWS = 5000

# Keeps one held-out target row with a ratio of zero from vetoing a candidate.
_FLOOR = 1e-3


def folds(cv: int, n_source: int, n_target: int) -> list[slice]:
    """Return the held-out rows of each fold, the same slice of both samples."""
    check_number("cv", cv, 2, integer=True)
    k = min(cv, n_source, n_target)
    return [slice(fold, None, k) for fold in range(k)]


def held_out_loss(
    at_source: Floats, at_target: Floats, criterion: str, relative: float = 0.0
) -> tuple[Floats, Floats]:
    """Return the loss of each candidate (row), and its standard error.

    Both criteria are least at the true ratio. The squared one, ½ E_s[w²] − E_t[w],
    has no lower bound, so a spike that happens to miss the held-out source rows
    wins it. The logistic one, E_s[log(1 + w)] + E_t[log(1 + 1/w)], is at least 0.
    """
    if criterion == "logistic":
        source, mixed = np.log1p(at_source), relative and np.log1p(at_target)
        target = np.log1p((1 + _FLOOR) / (at_target + _FLOOR))
    else:
        at_source, at_target = np.minimum(at_source, 1e50), np.minimum(at_target, 1e50)
        source, mixed, target = at_source**2 / 2, at_target**2 / 2, -at_target
    terms = (1 - relative) * source, target + relative * mixed
    loss = terms[0].mean(axis=1) + terms[1].mean(axis=1)
    return loss, np.sqrt(sum(term.var(axis=1) / term.shape[1] for term in terms))


def choose(loss: Floats, error: Floats, criterion: str, constant: bool) -> int | None:
    """Return the best candidate, or None for the constant ratio 1.

    The constant's loss is known exactly, and it wins unless the best candidate is
    ahead by a standard error.
    """
    best = int(loss.argmin())
    flat = held_out_loss(np.ones((1, 1)), np.ones((1, 1)), criterion)[0][0]
    return None if constant and loss[best] + error[best] > flat - 1e-9 else best
