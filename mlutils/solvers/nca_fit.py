"""Maximise NCA's objective by L-BFGS, from a start that it is pulled back to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mlutils.core.neighbors import nearest
from mlutils.core.parallel import block_threads
from mlutils.core.validation import Floats
from mlutils.core.weights import effective_sample_size
from mlutils.solvers.nca import NCAProblem

# The mean squared distance between two rows at the start: wide enough that an
# anchor sees many neighbours, narrow enough that it tells near from far.
_SPREAD = 4.0
# Below this many rows an evaluation is too quick for float32 to matter.
_SINGLE_FROM = 500


class NCASolution(NamedTuple):
    """The map, its objective for each unit of weight, and how the search ended."""

    components: Floats
    value: float
    n_iter: int
    converged: bool


def automatic_start(problem: NCAProblem, rank: int) -> tuple[Floats, Floats]:
    """Return a start A₀, and the d × d map B against which changes are measured.

    B whitens the scatter within classes, shrunk towards the identity, the more so
    the fewer rows there are for each feature. A₀ keeps the directions that the
    objective would most like to stretch, which need not separate the class means.
    If plain principal components give clearly fewer leave-one-out errors (by three
    standard errors), they are the start instead, and B is a multiple of I.
    """
    X, w = problem.X, problem.weights / problem.weights.sum()
    d = X.shape[1]
    firsts, codes = np.unique(problem.class_start, return_inverse=True)
    means = np.add.reduceat(w[:, None] * X, firsts)
    means /= np.add.reduceat(w, firsts)[:, None]
    within, total = _scatter(X - means[codes], w), _scatter(X - w @ X, w)
    if not np.trace(total) > 0:
        return np.eye(rank, d), np.eye(d)
    values, vectors = np.linalg.eigh(within)
    shrinkage = 0.2 + 0.8 * d / (d + effective_sample_size(w))
    # The second term covers classes whose rows all coincide.
    values = (1 - shrinkage) * values / (values.mean() + 1e-12 * np.trace(total))
    B = (vectors / np.sqrt(values + shrinkage)) @ vectors.T
    B *= np.sqrt(_SPREAD / (2 * np.vdot(B @ total, B)))
    if rank == d:
        return B, B
    stretch = problem.evaluate(B)[1] @ B / problem.weights.sum()
    # Among directions that are equally useless, prefer those in which rows differ.
    whitened = _leading(stretch + 0.05 * B @ total @ B, B, total, rank)
    principal = _leading(total, np.eye(d), total, rank)
    hits = [
        codes[nearest(X @ A.T, 1)[1][:, 0]] == codes for A, _ in (whitened, principal)
    ]
    # On images, whitening can drown the few strong directions in many weak ones.
    gains = w * np.subtract(hits[1], hits[0], dtype=float)
    if gains.sum() <= 3 * np.linalg.norm(gains):
        return whitened
    # A start that has proved itself without labels is held more firmly.
    return principal[0], principal[1] / 3


def _leading(
    merit: Floats, B: Floats, total: Floats, rank: int
) -> tuple[Floats, Floats]:
    """Return PB and B, sized anew, where P holds the top eigenvectors of `merit`."""
    A = np.linalg.eigh(merit)[1][:, : -rank - 1 : -1].T @ B
    size = np.sqrt(_SPREAD / (2 * np.vdot(A @ total, A) or _SPREAD))
    return size * A, size * B


def _scatter(X: Floats, w: Floats) -> Floats:
    X = np.sqrt(w)[:, None] * X
    return X.T @ X


def maximize_nca(
    batches: Sequence[NCAProblem],
    start: Floats,
    basis: Floats,
    alpha: float,
    max_iter: int,
    tol: float,
) -> NCASolution:
    """Maximise g(A)/Σw − α‖E‖²/n_eff over A = A₀ + EB, with g summed over batches.

    The search stops when an iteration gains less than `tol`, as a share of the
    objective where that exceeds one.
    """
    weights = np.concatenate([batch.weights for batch in batches])
    mass, pull = weights.sum(), alpha / effective_sample_size(weights)
    single = len(weights) >= _SINGLE_FROM
    if len(batches) == 1 and len(weights) < len(basis):
        # The gradient lies in the span of the rows, so E never leaves it.
        basis = np.linalg.qr(basis @ batches[0].X.T)[0].T @ basis
    shape = len(start), len(basis)

    with block_threads(sum(len(batch.blocks) for batch in batches)) as run:
        outer, inner = (run, map) if len(batches) > 1 else (map, run)

        def loss(flat: Floats) -> tuple[float, Floats]:
            A = start + flat.reshape(shape) @ basis
            terms = outer(lambda batch: batch.evaluate(A, inner, single), batches)
            values, gradients = zip(*terms, strict=True)
            gradient = (sum(gradients) @ basis.T).ravel() / mass
            return pull * flat @ flat - sum(values) / mass, 2 * pull * flat - gradient

        step = np.zeros(shape).ravel()
        if max_iter == 0:
            return NCASolution(start, -loss(step)[0], 0, converged=True)
        options = {"maxiter": max_iter, "ftol": tol, "gtol": 1e-10}
        found = minimize(loss, step, jac=True, method="L-BFGS-B", options=options)
    A = start + found.x.reshape(shape) @ basis
    value = pull * found.x @ found.x - found.fun
    return NCASolution(A, float(value), found.nit, converged=found.status != 1)
