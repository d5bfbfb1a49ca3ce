"""Support vector data description: the smallest ball around most normal rows."""

from typing import Any

import numpy as np
from numba import njit
from scipy.spatial.distance import pdist
from scipy.special import softmax

from mlutils.core.distances import squared_distances
from mlutils.core.exponential import exponentiate, largest
from mlutils.core.parallel import block_threads, row_blocks
from mlutils.core.validation import Floats, Seed, check_number, check_option
from mlutils.oneclass.base import Detector
from mlutils.solvers.svdd import svdd_dual

#: The most training rows, whose dense kernel matrix takes 800 MB.
MAX_ROWS = 10_000
# exp(−45) is lost in rounding beside any kernel sum.
_FLOOR = -45.0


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
        The width σ, in the units of the metric. "auto" is half the median
        distance between distinct rows.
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
        self._origin = np.median(Z, axis=0)
        Z = Z - self._origin
        K = Z @ Z.T if self.kernel == "linear" else self._gaussian_matrix(Z)
        C = 1 / max(self.reject_rate * len(Z), 0.5)  # any C above 1 allows no slack
        beta, squared_radius, _, _ = svdd_dual(K, C)
        self.radius_, self._inside = float(np.sqrt(squared_radius)), beta < C
        self.support_vectors_, self.dual_coef_ = X[beta > 0], beta[beta > 0]
        if self.kernel == "linear":
            self._center, self.center_ = beta @ Z, beta @ X
        else:
            # log βᵢκ(z, zᵢ) is linear in z, apart from a term that all i share.
            support = Z[beta > 0] / self.sigma_
            self._slopes = 2 * support.T / self.sigma_
            self._biases = np.log(self.dual_coef_) - (support**2).sum(axis=1)
            # Inside the ball the score is nearly flat, at a height that varies from
            # fold to fold, so folds are compared relative to their surfaces.
            least = (K @ beta).min(where=beta < C, initial=1.0)
            self._level = self.sigma_ * np.sqrt(max(-np.log(least), 0))

    def _gaussian_matrix(self, Z: Floats) -> Floats:
        if isinstance(self.sigma, str):
            apart = pdist(Z[:: 1 + len(Z) // 500])
            self.sigma_ = float(np.median(apart[apart > 0])) / 2 if apart.any() else 1.0
        else:
            self.sigma_ = float(self.sigma)
        K = squared_distances(Z, Z)
        np.fill_diagonal(K, 0)
        K *= -1 / self.sigma_**2
        exponentiate(K.reshape(-1), 0.0, _FLOOR)
        return K

    def _training_offset(self, scores: Floats) -> float:
        return float(scores.min(where=self._inside, initial=scores.max()))

    def _score(self, Z: Floats) -> Floats:
        def work(block: slice) -> Floats:
            rows = Z[block] - self._origin
            if self.kernel == "linear":
                rows, logs = rows - self._center, np.zeros(len(rows))
            else:
                logs = self.sigma_**2 * _log_sums(rows @ self._slopes, self._biases)
            return np.einsum("ij,ij->i", rows, rows) - logs

        blocks = row_blocks(len(Z), len(self.dual_coef_) + Z.shape[1], 2**19)
        with block_threads(len(blocks)) as run:
            return np.sqrt(np.maximum(np.concatenate(list(run(work, blocks))), 0))

    def _anchors(self, Z: Floats) -> Floats:
        if self.kernel == "linear":
            return np.tile(self.center_, (len(Z), 1))
        # The score grows fastest straight away from this mean of support vectors.
        means = []
        for block in row_blocks(len(Z), len(self.dual_coef_)):
            logits = (Z[block] - self._origin) @ self._slopes + self._biases
            means.append(softmax(logits, axis=1) @ self.support_vectors_)
        return np.concatenate(means)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _log_sums(logits: Floats, biases: Floats) -> Floats:
    """Return log Σⱼ exp(logitsᵢⱼ + biasesⱼ) for each row, overwriting `logits`."""
    logs = np.empty(len(logits))
    for i in range(len(logits)):
        row = logits[i]
        for j in range(len(row)):
            row[j] += biases[j]
        top = largest(row, row[0])
        logs[i] = top + np.log(exponentiate(row, top, _FLOOR))
    return logs
