"""The maximum-likelihood shares of a mixture whose components are known."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mlutils.core.validation import Floats
from mlutils.solvers.qp import nonnegative_qp


def mixture_shares(
    F: Floats, mass: Floats, tol: float = 1e-6, max_iter: int = 200
) -> Floats:
    """Maximise the mean of log(F(π / mass)) over π ≥ 0 with Σπ = 1, for positive F.

    Subtracting Σπ from the objective enforces the sum, so that each Newton step is
    a non-negative QP. By Jensen's inequality the objective is within log(max g) of
    its maximum, g being its gradient; the iteration stops when that is under `tol`.
    """
    n, b = F.shape
    shares = np.full(b, 1 / b)
    for _ in range(max_iter):
        # An EM step is cheap, and at once revives a row that Newton has starved.
        shares *= (1 / (F @ (shares / mass))) @ F / (n * mass)
        inverse = 1 / (F @ (shares / mass))
        gradient = inverse @ F / (n * mass)
        if np.log(gradient.max()) <= tol:
            return shares
        # A component at zero that does not want to grow sits this step out.
        free = np.flatnonzero((shares > 0) | (gradient > 1))
        scaled = (F if len(free) == b else F.take(free, axis=1)) * inverse[:, None]
        hessian = scaled.T @ scaled / np.outer(n * mass[free], mass[free])
        hessian += 1e-12 * np.eye(len(free))
        step = -shares
        step[free] += nonnegative_qp(hessian, 2 * gradient[free] - 1).solution
        change, slope = scaled @ (step / mass)[free], (gradient - 1) @ step
        size = min(1, 0.99 / max(-change.min(), 0.5))
        while np.log1p(size * change).mean() - size * step.sum() < size * slope / 100:
            size /= 2
        shares += size * step
    message = f"The mixture's shares did not converge in {max_iter} steps."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return shares / shares.sum()
