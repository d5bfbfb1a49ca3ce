"""Support vector data description: the smallest ball around most normal rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlutils.core.distances import gaussian_kernel, squared_distances
from mlutils.core.parallel import block_threads, row_blocks
from mlutils.core.validation import Floats, Seed, check_number, check_option
from mlutils.oneclass.base import Detector
from mlutils.solvers.svdd import svdd_dual

#: The most training rows, whose dense kernel matrix takes 800 MB.
MAX_ROWS = 10_000


class SVDD(Detector):
    """Minimise R² + C Σᵢ ξᵢ subject to ‖φ(xᵢ) − c‖² ≤ R² + ξᵢ and ξᵢ ≥ 0.

    The price of slack is C = 1/(νn), with ν the `reject_rate`. With the linear
    kernel s(x) = ‖x − c‖. With κ(x, x′) = exp(−‖x − x′‖²/σ²) the score is
    s(x) = σ √(−log Σᵢ βᵢ κ(x, xᵢ)), which ranks rows as ‖φ(x) − c‖ does but does not
    level off far from the data. With ``calibration=None`` the threshold is the
    ball's surface. The kernel matrix is dense, so X may have at most 10,000 rows.

    Parameters
    ----------
    kernel : {"rbf", "linear"}, default="rbf"
    sigma : float or "auto", default="auto"
        The width σ, in the units of the metric. "auto" is the median distance
        between distinct rows.
    metric, reject_rate, calibration, random_state
        See :class:`~mlutils.oneclass.base.Detector`, also for shared attributes.

    Attributes
    ----------
    support_vectors_ : ndarray of shape (n_support, n_features)
        The rows with βᵢ > 0, in the units of X.
    dual_coef_ : ndarray of shape (n_support,)
        Their weights βᵢ, which sum to one.
    radius_ : float
        R, in the kernel's feature space.
    center_ : ndarray of shape (n_features,)
        c, in the units of X. Linear kernel only.
    sigma_ : float
        The width in use. RBF kernel only.

    Examples
    --------
    >>> X = [[9, 0], [11, 0], [10, 1], [10, -1]]
    >>> ball = SVDD(kernel="linear", calibration=None).fit(X)
    >>> ball.center_.round(3).tolist(), round(ball.radius_, 3)
    ([10.0, 0.0], 1.0)
    >>> ball.predict([[10, 0.5], [1000, 0]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        kernel: str = "rbf",
        sigma: float | str = "auto",
        *,
        metric: Any = None,
        reject_rate: float = 0.1,
        calibration: int | None = 5,
        random_state: Seed = 0,
    ) -> None:
        self.kernel, self.sigma = kernel, sigma
        self.metric, self.reject_rate = metric, reject_rate
        self.calibration, self.random_state = calibration, random_state

    def _check_parameters(self, n_rows: int) -> None:
        super()._check_parameters(n_rows)
        check_option("kernel", self.kernel, ["rbf", "linear"])
        check_number("sigma", self.sigma, 0, strict=True, also=["auto"])
        if n_rows > MAX_ROWS:
            raise ValueError(
                f"X has {n_rows} rows, but SVDD holds a dense n × n kernel matrix and "
                f"takes at most {MAX_ROWS}. Fit it to a sample, or use KNNDistance."
            )

    def _describe(self, Z: Floats, X: Floats) -> None:
        if self.kernel == "linear":
            centred = Z - np.median(Z, axis=0)
            K = centred @ centred.T
        else:
            K = squared_distances(Z, Z)
            np.fill_diagonal(K, 0)
            auto = isinstance(self.sigma, str)
            self.sigma_ = _typical_distance(Z) if auto else float(self.sigma)
            for block in row_blocks(len(K), len(K), 2**16):
                K[block] = gaussian_kernel(K[block], self.sigma_**2)
        C = 1 / max(self.reject_rate * len(Z), 0.5)  # any C above 1 allows no slack
        beta, squared_radius, _, _ = svdd_dual(K, C)
        self.radius_, self._inside = float(np.sqrt(squared_radius)), beta < C
        self.support_vectors_, self.dual_coef_ = X[beta > 0], beta[beta > 0]
        self._support = Z[beta > 0]
        if self.kernel == "linear":
            self.center_ = self.dual_coef_ @ self.support_vectors_

    def _training_offset(self, scores: Floats) -> float:
        return float(scores.min(where=self._inside, initial=scores.max()))

    def _score(self, Z: Floats) -> Floats:
        if self.kernel == "linear":
            return np.linalg.norm(Z - self.dual_coef_ @ self._support, axis=1)

        def soft_minimum(least: Floats, kernel: Floats) -> Floats:
            return least - self.sigma_**2 * np.log(kernel @ self.dual_coef_)

        return np.sqrt(np.maximum(self._reduce_kernel(Z, soft_minimum), 0))

    def _anchors(self, Z: Floats) -> Floats:
        if self.kernel == "linear":
            return np.tile(self.center_, (len(Z), 1))

        # The score grows fastest straight away from this mean of support vectors.
        def local_mean(least: Floats, kernel: Floats) -> Floats:
            weights = kernel * self.dual_coef_
            return weights @ self.support_vectors_ / weights.sum(axis=1)[:, None]

        return self._reduce_kernel(Z, local_mean)

    def _reduce_kernel(self, Z: Floats, reduce: Callable[..., Floats]) -> Floats:
        """Reduce each row's least squared distance, and its kernels relative to it."""

        def work(block: slice) -> Floats:
            squares = squared_distances(Z[block], self._support)
            least = squares.min(axis=1)
            squares -= least[:, None]
            return reduce(least, gaussian_kernel(squares, self.sigma_**2))

        blocks = row_blocks(len(Z), len(self._support))
        with block_threads(len(blocks)) as run:
            return np.concatenate(list(run(work, blocks)))


def _typical_distance(Z: Floats) -> float:
    from scipy.spatial.distance import pdist

    distances = pdist(Z[:: 1 + len(Z) // 500])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
