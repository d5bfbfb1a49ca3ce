"""The quadratic programme with non-negative variables, by an active-set method."""

import warnings
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from mlutils.core.validation import Floats, Indices

# Added to the unit diagonal. Along a flat direction it yields a huge step, which
# the nearest bound then cuts short, so a singular H needs no case of its own.
_JITTER = 1e-13


class QPResult(NamedTuple):
    """A minimiser, its worst violation of the optimality conditions, and the steps."""

    solution: Floats
    violation: float
    n_iter: int


def nonnegative_qp(
    H: ArrayLike, h: ArrayLike, tol: float = 1e-11, max_iter: int = 100_000
) -> QPResult:
    """Minimise ½ θᵀHθ − hᵀθ over θ ≥ 0.

    Lawson and Hanson's method: free the variable whose slope is steepest, solve for
    the free variables, and fix at zero any that would turn negative on the way.

    Parameters
    ----------
    H : array of shape (b, b)
        Symmetric and positive semi-definite, with a positive diagonal. It may be
        singular, provided that the minimum is finite, as it is whenever H has no
        negative entry.
    h : array of shape (b,) or (n_problems, b)
        Several rows are solved in order, each from the solution and the Cholesky
        factor of the one before, which makes a path of penalties cheap.
    tol : float, default=1e-11
        The descent left along any variable, relative to the size of its terms.
    max_iter : int, default=100_000
        The most steps for all problems together.

    Returns
    -------
    QPResult
        ``solution`` has the shape of h; ``violation`` is on the scale of `tol`.

    Examples
    --------
    >>> nonnegative_qp([[2, 1], [1, 2]], [2, -1]).solution.round(6)
    array([1., 0.])
    """
    H, h = np.asarray(H, dtype=float), np.asarray(h, dtype=float)
    if h.ndim not in (1, 2) or H.shape != (h.shape[-1],) * 2:
        raise ValueError(f"H has shape {H.shape}, which does not fit h's {h.shape}.")
    if not (np.isfinite(H).all() and np.isfinite(h).all() and H.diagonal().min() > 0):
        raise ValueError("H and h must be finite, and H's diagonal positive.")
    unit = 1 / np.sqrt(H.diagonal())
    H = np.ascontiguousarray(H * unit * unit[:, None])
    goals = np.ascontiguousarray(np.atleast_2d(h) * unit)
    size = goals.max(initial=0) or 1.0
    goals /= size
    theta, n_iter = _active_set(H, goals, float(tol), max_iter)
    if not theta.max() < 1e-3 / _JITTER:
        raise ValueError("The problem is unbounded, or H is not semi-definite.")
    descent = (goals - theta @ H) / (np.abs(goals) + theta @ np.abs(H) + 1e-300)
    violation = float(np.where(theta > 0, np.abs(descent), descent).max(initial=0))
    if n_iter >= max_iter and violation > tol:
        message = f"nonnegative_qp stopped at max_iter with violation {violation:.1e}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return QPResult((theta * size * unit).reshape(h.shape), violation, n_iter)


@njit(cache=True, nogil=True, error_model="numpy")
def _active_set(
    H: Floats, goals: Floats, tol: float, max_iter: int
) -> tuple[Floats, int]:
    b = len(H)
    solutions, theta, factor = np.zeros(goals.shape), np.zeros(b), np.zeros((b, b))
    free, descent = np.zeros(b, dtype=np.intp), np.zeros(b)
    n_free = n_factored = n_iter = 0
    for problem, h in enumerate(goals):
        while n_iter < max_iter:
            n_iter += 1
            aim = _solve_free(H, h, free[:n_free], factor, n_factored)
            step, blocked, n_factored = 1.0, -1, n_free
            for i in range(n_free):
                now = theta[free[i]]
                if aim[i] < 0 and now / (now - aim[i]) < step:
                    step, blocked = now / (now - aim[i]), i
            for i in range(n_free):
                theta[free[i]] = max((1 - step) * theta[free[i]] + step * aim[i], 0.0)
            if blocked >= 0:
                theta[free[blocked]] = 0
                n_free, n_factored = n_free - 1, blocked
                for i in range(blocked, n_free):
                    free[i] = free[i + 1]
                # Only rounding can send the variable just freed straight back.
                if step == 0 and blocked == n_free:
                    break
                continue
            for j in range(b):
                descent[j] = h[j] - tol * abs(h[j])
            for i in free[:n_free]:
                for j in range(b):
                    descent[j] -= theta[i] * (H[i, j] + tol * abs(H[i, j]))
                descent[i] = -np.inf
            steepest = descent.argmax()
            if not descent[steepest] > 0:
                break
            free[n_free] = steepest
            n_free += 1
        for j in range(b):
            solutions[problem, j] = theta[j]
    return solutions, n_iter


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _solve_free(H: Floats, h: Floats, free: Indices, L: Floats, done: int) -> Floats:
    """Solve Hθ = h on the free variables, extending the first `done` rows of L."""
    x = np.empty(len(free))
    for i in range(len(free)):
        for j in range(i + 1 if i >= done else 0):
            rest = H[free[i], free[j]]
            for k in range(j):
                rest -= L[i, k] * L[j, k]
            L[i, j] = rest / L[j, j] if j < i else np.sqrt(max(rest, 0.0) + _JITTER)
        rest = h[free[i]]
        for k in range(i):
            rest -= L[i, k] * x[k]
        x[i] = rest / L[i, i]
    for i in range(len(free) - 1, -1, -1):
        x[i] /= L[i, i]
        for k in range(i):
            x[k] -= L[i, k] * x[i]
    return x
