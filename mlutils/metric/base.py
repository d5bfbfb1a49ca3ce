"""What every learnt Mahalanobis metric has in common."""

from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlutils.core.scaling import Scaling
from mlutils.core.validation import Floats, check_rows, check_width


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A linear map A, whose Euclidean distances are those of the metric M = AᵀA.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map A, in the units of X.
    metric_ : ndarray of shape (n_features, n_features)
        The matrix M, in the units of X.
    center_ : ndarray of shape (n_features,)
        The training median, which `transform` moves to the origin.
    """

    _needs_labels = False

    def transform(self, X: ArrayLike) -> Floats:
        """Map each row x to A(x − ``center_``).

        Centring changes no distance, and keeps distances accurate on data far from
        the origin.
        """
        check_is_fitted(self, "components_")
        return (check_rows(self, X) - self.center_) @ self.components_.T

    @property
    def metric_(self) -> Floats:
        check_is_fitted(self, "components_")
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _training_rows(self, X: ArrayLike) -> Floats:
        rows = check_rows(self, X, reset=True, min_rows=2)
        check_width(self, rows)
        return rows

    def _set_components(self, A: Floats, scaling: Scaling) -> None:
        """Store a map that was learnt on rescaled rows, in the units of X."""
        self.components_ = A / scaling.scale
        self.center_ = scaling.center

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_labels
        return tags
