"""Squared distances and the Gaussian kernel, by matrix products."""

import numpy as np

from mlutils.core.validation import Floats


def squared_distances(X: Floats, reference: Floats) -> Floats:
    """Return ‖x − r‖² for each row x of `X` and each row r of `reference`."""
    # Expanding the square cancels badly far from the origin, so centre first.
    center = np.median(reference, axis=0)
    X, reference = X - center, reference - center
    squares = X @ (-2 * reference.T)
    squares += np.einsum("ij,ij->i", X, X)[:, None]
    squares += np.einsum("ij,ij->i", reference, reference)
    return np.maximum(squares, 0, out=squares)


def gaussian_kernel(squares: Floats, width: float) -> Floats:
    """Return exp(−squares / width), where width is 2σ² or σ² as the method has it."""
    # The floor avoids subnormal numbers, which slow later products many times over.
    exponent = np.maximum(squares * (-1 / width), -300)
    return np.exp(exponent, out=exponent)
