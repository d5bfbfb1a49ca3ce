"""Input checks whose errors name the argument and the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Seed = int | np.random.RandomState | None

#: The most features for which a dense d × d metric is learnt (200 MB a copy).
MAX_FEATURES = 5000


def as_floats(values: ArrayLike, name: str, **options: Any) -> Floats:
    """Return finite float64 values; `options` go to scikit-learn's check_array."""
    try:
        # Dates would otherwise pass as nanoseconds, and a missing date as -9e18.
        dtypes = getattr(values, "dtypes", [getattr(values, "dtype", None)])
        if any(getattr(t, "kind", "") in ("M", "m") for t in np.atleast_1d(dtypes)):
            raise TypeError("it holds dates or durations; convert them to numbers.")
        return check_array(values, dtype=np.float64, input_name=name, **options)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used: {error}") from error


def unwrap(table: Any) -> Any:
    """Return the table inside ``(X_target,)``, and anything else as it is.

    Cross-validation slices every fit argument that is as long as X. It leaves a
    tuple of one table whole, and ``transform_input`` still reaches inside it.
    """
    wrapped = isinstance(table, tuple) and len(table) == 1
    return table[0] if wrapped and np.ndim(table[0]) != 1 else table


def check_rows(
    estimator: BaseEstimator,
    X: ArrayLike | None,
    *,
    reset: bool = False,
    name: str = "X",
    min_rows: int = 1,
) -> Floats:
    """Return a table as finite float64 rows, which the caller must not modify.

    With `reset` (the X of ``fit``) the estimator records the table's columns.
    Otherwise (``predict``, ``X_target``) the columns must match that record.
    """
    if X is None:
        raise ValueError(f"{type(estimator).__name__} needs {name}, but got None.")
    if name != "X":
        X = unwrap(X)
    if not reset:
        _check_columns(estimator, X, name)
    rows = as_floats(X, name, ensure_min_samples=min_rows)
    if not reset and rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"{name} has {rows.shape[1]} features, but {type(estimator).__name__} "
            f"is expecting {estimator.n_features_in_} features as input."
        )
    table = X if hasattr(X, "columns") else rows
    validate_data(estimator, table, reset=reset, skip_check_array=True)
    if reset:
        # scikit-learn records string names only, but numbered columns move too.
        estimator._columns = list(getattr(X, "columns", []))
    return rows


def _check_columns(estimator: BaseEstimator, X: ArrayLike, name: str) -> None:
    fitted = getattr(estimator, "_columns", [])
    given = list(getattr(X, "columns", []))
    if not fitted or not given or fitted == given:
        return
    missing = [column for column in fitted if column not in given]
    unknown = [column for column in given if column not in fitted]
    if missing or unknown:
        cause = f"missing {missing}, unexpected {unknown}"
    else:
        moved = [a for a, b in zip(given, fitted, strict=False) if a != b]
        cause = f"{moved} are in another order"
    raise ValueError(f"The columns of {name} differ from the fitted ones: {cause}.")


def check_labels(y: ArrayLike | None, n_rows: int) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, at least two, and each row's index into them."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    try:
        labels = column_or_1d(y, warn=True)
        labels = check_array(labels, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold one class label for each row, none missing: {error}"
        ) from error
    if len(codes) != n_rows:
        raise ValueError(f"y has {len(codes)} labels, but X has {n_rows} rows.")
    if len(classes) < 2:
        raise ValueError("y holds one class only; at least two are needed.")
    return classes, codes


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return one non-negative weight for each row, not all zero; None gives ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_floats(sample_weight, "sample_weight", ensure_2d=False)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows."
        )
    if weights.min() < 0:
        raise ValueError("sample_weight holds negative values.")
    if weights.max() == 0:
        raise ValueError("sample_weight is all zero; some weight must be non-zero.")
    return weights


def check_number(
    name: str,
    value: Any,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    integer: bool = False,
    strict: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a finite number from `low` to `high`, or one of the words in `also`.

    With `strict` the two ends are excluded.
    """
    if (value is None or isinstance(value, str)) and value in also:
        return
    numeric = isinstance(value, Integral if integer else Real)
    if numeric and not isinstance(value, bool) and np.isfinite(value):
        inside = low < value < high if strict else low <= value <= high
        if inside:
            return
    left = "(" if strict or low == -np.inf else "["
    right = ")" if strict or high == np.inf else "]"
    kind = "an integer" if integer else "a number"
    words = "".join(f" or {word!r}" for word in also)
    raise ValueError(
        f"{name} must be {kind} in {left}{low:g}, {high:g}{right}{words}; "
        f"got {value!r}."
    )


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Require `value` to be one of `options`."""
    if np.ndim(value) != 0 or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")


def check_width(estimator: BaseEstimator, X: Floats) -> None:
    """Refuse a table too wide for a dense d × d metric."""
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} holds a "
            f"dense d × d metric and takes at most {MAX_FEATURES}. Reduce the "
            "dimension first, for example with PCA."
        )
