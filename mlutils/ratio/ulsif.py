"""Unconstrained least-squares importance fitting."""

import numpy as np

from mlutils.core.validation import Floats, Seed, check_number
from mlutils.ratio.kernel import Grid, KernelRatio, candidates
from mlutils.solvers.ridge import leave_one_out

_PATH = 10.0 ** np.arange(0, -6, -1)


class ULSIF(KernelRatio):
    """The density ratio θᵀφ(x) with θ = max(0, (H + λI)⁻¹h).

    LSIF with a ridge in place of the constraint, so that σ and λ can be chosen by
    leave-one-out in closed form. Other parameters and attributes are `LSIF`'s,
    except that the constant basis bears the ridge like the rest.

    Parameters
    ----------
    relative : float in [0, 1), default=0.0
        With a share a, estimate p_t / (a p_t + (1 − a) p_s), which is at most 1/a.
        H and ``normalizer_`` are then means over that mixture.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, X_target = rng.normal(0, 1, (500, 1)), rng.normal(1, 1, (500, 1))
    >>> ratio = ULSIF(relative=0.5).fit(X, X_target=X_target)
    >>> ratio.predict([[0.5]]).round()
    array([1.])
    """

    def __init__(
        self,
        relative: float = 0.0,
        *,
        sigma: Grid = "auto",
        lam: Grid = "auto",
        n_centers: int = 100,
        criterion: str = "logistic",
        constant: bool = True,
        rescale: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.relative = relative
        self.sigma = sigma
        self.lam = lam
        self.n_centers = n_centers
        self.criterion = criterion
        self.constant = constant
        self.rescale = rescale
        self.random_state = random_state

    def _fit(self, source: Floats, target: Floats) -> Floats:
        check_number("relative", self.relative, 0, 1)
        if self.relative == 1:
            raise ValueError("relative must be below 1, where the ratio is always 1.")
        self._share = float(self.relative)
        return super()._fit(source, target)

    def _penalties(self, P: Floats, Q: Floats) -> Floats:
        given = candidates("lam", self.lam, strict=True)
        # The trace of the target's φφᵀ, unlike the source's, is never near zero.
        return _PATH * np.vdot(Q, Q) / len(Q) if given is None else given

    def _held_out(self, P: Floats, Q: Floats, lams: Floats) -> tuple[Floats, Floats]:
        n, m, a = len(P), len(Q), self._share
        p, q = (np.resize(F, (max(n, m), F.shape[1])) for F in (P, Q))
        totals = np.column_stack([P.sum(axis=0), Q.sum(axis=0)])
        rows = np.flatnonzero(np.arange(len(q)) % m < len(self.centers_))
        at_source, at_target = [], []
        for theta in leave_one_out(P, Q, lams, a):
            # A basis centred on the held-out row would flatter every narrow width.
            theta[rows, rows % m] = 0
            held = np.column_stack([np.vecdot(theta, p), np.vecdot(theta, q)])
            if self.criterion == "logistic":
                mean = (theta @ totals - held) @ [(1 - a) / (n - 1), a / (m - 1)]
                held /= np.where(mean > 0, mean, 1)[:, None]
            at_source.append(held[:n, 0])
            at_target.append(held[:m, 1])
        return np.array(at_source), np.array(at_target)

    def _solve(self, source: Floats, target: Floats) -> Floats:
        h, H_target = self._moments(target)
        H = (1 - self._share) * self._moments(source)[1] + self._share * H_target
        return np.maximum(np.linalg.solve(H + self.lam_ * np.eye(len(H)), h), 0)
