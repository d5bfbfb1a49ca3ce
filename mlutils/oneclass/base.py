"""What every detector has in common: its metric, threshold and explanations."""

from abc import ABCMeta, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils.validation import check_is_fitted

from mlutils.core.pairs import check_pairs, pairs_within
from mlutils.core.validation import (
    Floats,
    Indices,
    Seed,
    as_floats,
    check_number,
    check_rows,
)
from mlutils.oneclass.calibration import (
    conformal_p_values,
    draw_folds,
    first_copies,
    rejected_ranks,
)

Mask = NDArray[np.bool_]


class Detector(OutlierMixin, BaseEstimator, metaclass=ABCMeta):
    """An outlier score s(x) in a learnt metric, with a calibrated threshold.

    Each training row is scored by a model, metric included, that was fitted without
    its fold. One of those models scores new rows, which are ranked among all the
    out-of-fold scores. The rate of false alarms is approximate, and holds on average
    over training sets for rows drawn as the training rows were.

    Parameters
    ----------
    metric : transformer, optional
        A metric learner such as `SparseLogDet`, or any scikit-learn transformer;
        it is cloned and fitted. None is the Euclidean distance.
    reject_rate : float, default=0.1
        The share ν of fresh normal rows to reject, which takes 1/ν − 1 rows to
        calibrate. Ties and repeated rows can only lower the share.
    calibration : int or None, default=5
        The number of folds. None fits once, on all rows, and takes the threshold
        from those same rows, which can reject far more than `reject_rate`.
    random_state : int, RandomState or None, default=0
        Draws the folds, and the starts of k-means.

    Attributes
    ----------
    metric_ : transformer or None
        The fitted metric in which new rows are scored.
    calibration_scores_ : ndarray of shape (n_rows,)
        The training rows' out-of-fold scores, on the scale of `score_samples`.
    offset_ : float
        Rows whose `score_samples` is below this are rejected.
    """

    # Whether `_held_out` can take a row out of the description, so that only the
    # metric needs folds and every row can serve as a neighbour.
    _leaves_out = False

    def __init__(
        self,
        *,
        metric: Any = None,
        reject_rate: float = 0.1,
        calibration: int | None = 5,
        random_state: Seed = 0,
    ) -> None:
        self.metric = metric
        self.reject_rate = reject_rate
        self.calibration = calibration
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: Any = None, *, similar_pairs: ArrayLike | None = None
    ) -> Self:
        """Learn the metric, the description and the threshold from normal rows.

        `y` is ignored. `similar_pairs`, row positions in shape (n_pairs, 2), goes to
        the metric; each fold gets the pairs that lie within its training rows.
        """
        X = np.array(check_rows(self, X, reset=True, min_rows=2), order="C")
        self._check_parameters(len(X))
        pairs = None if similar_pairs is None else check_pairs(similar_pairs, len(X))
        if pairs is not None and self.metric is None:
            raise ValueError("similar_pairs needs a metric, such as SparseLogDet().")
        folds, copies = np.full(len(X), -1), np.ones(len(X), dtype=np.intp)
        if self.calibration is not None:
            rank = rejected_ranks(len(X), self.reject_rate)
            folds, copies = draw_folds(X, self.calibration, self.random_state)
        if self._leaves_out and self.metric is None:
            folds[:] = -1

        order = list(range(max(folds.max(), 0) + 1))
        if pairs is not None:
            # The model that is kept should be the one that knows the most pairs.
            order.sort(key=lambda fold: -len(pairs_within(pairs, folds != fold)))
        Z = self._fit_fold(X, pairs, folds != order[0], like=None)
        scores, held = np.empty(len(X)), (folds == order[0]) | (folds < 0)
        scores[held] = self._held_out(Z, held, copies)
        for fold in order[1:]:
            other, held = copy(self), folds == fold
            mapped = other._fit_fold(X, pairs, ~held, like=self.metric_)
            level = self._level / other._level if self._level * other._level else 1
            scores[held] = level * other._held_out(mapped, held, copies)

        self.calibration_scores_ = -scores
        # The margin keeps a tie a tie, whichever way it is rounded.
        floor = self._resolution(Z[np.unique(first_copies(X))])
        lenient = -(scores * (1 + 1e-9) + floor)
        self._ranked = np.sort(lenient)
        if self.calibration is None:
            self.offset_ = self._training_offset(lenient)
        else:
            self.offset_ = float(self._ranked[rank - 1])
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return −s(x) for each row: higher is more normal."""
        check_is_fitted(self, "offset_")
        return -self._score(self._map(check_rows(self, X)))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return ``score_samples(X) - offset_``, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """Return +1 for each normal row and −1 for each outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def fit_predict(
        self, X: ArrayLike, y: Any = None, *, similar_pairs: ArrayLike | None = None
    ) -> NDArray[np.int_]:
        """Fit, and label the training rows by their out-of-fold scores.

        `predict` would flatter these rows, because the model has seen them.
        """
        self.fit(X, similar_pairs=similar_pairs)
        return np.where(self.calibration_scores_ >= self.offset_, 1, -1)

    def p_values(self, X: ArrayLike) -> Floats:
        """Return the share of normal rows that score at least as badly as each row.

        The least value is 1/(n + 1), and `predict` rejects those at or below
        `reject_rate`. With ``calibration=None`` they are only as sound as the
        threshold is.
        """
        return conformal_p_values(self.score_samples(X), self._ranked)

    def explain(self, X: ArrayLike) -> pd.DataFrame:
        """Return each feature's share of each row's squared distance.

        With δ the row's difference from the neighbour or centre that it is scored
        against, feature f gets δ_f (Mδ)_f / δᵀMδ: its own term, and half of every
        cross term that it is in. A row's shares sum to one. A share is negative
        where a feature's deviation makes the others' less surprising, and all are
        equal at distance zero. With a transformer other than a metric learner, a
        share is in proportion to how far undoing that feature's deviation moves the
        mapped row back, which is the same thing for a linear map.
        """
        check_is_fitted(self, "offset_")
        rows = check_rows(self, X)
        Z = self._map(rows)
        anchors = self._anchors(Z)
        delta = rows - anchors
        if self.metric_ is None:
            terms = delta**2
        elif isinstance(M := getattr(self.metric_, "metric_", None), np.ndarray):
            terms = delta * (delta @ M)
        else:
            terms, away = np.empty_like(delta), Z - self._map(anchors)
            for f, undo in enumerate(np.eye(rows.shape[1], dtype=bool)):
                back = Z - self._map(np.where(undo, anchors, rows))
                terms[:, f] = np.einsum("ij,ij->i", back, away)
        terms[terms.sum(axis=1) == 0] = 1
        return pd.DataFrame(
            terms / terms.sum(axis=1, keepdims=True),
            index=X.index if isinstance(X, pd.DataFrame) else None,
            columns=self._columns or [f"x{f}" for f in range(rows.shape[1])],
        )

    def _check_parameters(self, n_rows: int) -> None:
        check_number("calibration", self.calibration, 2, integer=True, also=[None])
        # Without calibration a rate of zero has a meaning: cover every row.
        if self.calibration is not None or self.reject_rate != 0:
            check_number("reject_rate", self.reject_rate, 0, 1, strict=True)
        if self.metric is not None and not hasattr(self.metric, "transform"):
            raise ValueError(
                "metric must be None (Euclidean) or a transformer, such as "
                f"SparseLogDet(); got {self.metric!r}."
            )

    def _fit_fold(
        self, X: Floats, pairs: Indices | None, train: Mask, like: Any
    ) -> Floats:
        """Fit on the rows in `train`, and return all of X in the fitted metric."""
        self.metric_: Any = None
        if self.metric is not None:
            table = self._table(X[train])
            known = (
                {} if pairs is None else {"similar_pairs": pairs_within(pairs, train)}
            )
            # A learner may offer to repeat a fit without searching for its settings.
            if hasattr(type(like), "refit"):
                self.metric_ = like.refit(table, **known)
            else:
                self.metric_ = clone(self.metric).fit(table, None, **known)
        Z = self._map(X)
        # Folds' scores are compared relative to this, unless it is zero. Each fold
        # has another number of pairs, and so a metric of another size.
        self._level = 0.0 if pairs is None else _extent(Z)
        rows = slice(None) if self._leaves_out else train
        self._describe(Z[rows], X[rows])
        return Z

    def _table(self, X: Floats) -> Floats | pd.DataFrame:
        return pd.DataFrame(X, columns=self._columns) if self._columns else X

    def _map(self, X: Floats) -> Floats:
        if self.metric_ is None:
            return X
        Z = self.metric_.transform(self._table(X))
        return as_floats(Z, "The metric's output", order="C")

    def _resolution(self, distinct: Floats) -> float:
        """Return a score so small that rounding could have caused it."""
        return 1e-12 * _extent(distinct)

    def _training_offset(self, scores: Floats) -> float:
        return float(np.quantile(scores, self.reject_rate))

    def _held_out(self, Z: Floats, held: Mask, copies: Indices) -> Floats:
        """Score the `held` training rows, each without that many copies of itself."""
        return self._score(Z[held])

    @abstractmethod
    def _describe(self, Z: Floats, X: Floats) -> None:
        """Fit the description to mapped rows Z, which came from X."""

    @abstractmethod
    def _score(self, Z: Floats) -> Floats:
        """Return s ≥ 0 for each mapped row."""

    @abstractmethod
    def _anchors(self, Z: Floats) -> Floats:
        """Return the point, in the units of X, that each row is scored against."""


def _extent(Z: Floats) -> float:
    """Return the rows' median distance from their median, which no wild row moves."""
    middle = np.sort(Z[:: 1 + len(Z) // 32], axis=0)
    return float(np.median(np.linalg.norm(Z - middle[len(middle) // 2], axis=1)))
