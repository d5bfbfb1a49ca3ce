"""Similar and dissimilar pairs from class labels."""

import numpy as np

from mlutils.core.validation import Floats, Indices


def draw_pairs(codes: Indices, n_pairs: int, rng: np.random.RandomState) -> Indices:
    """Return `n_pairs` index pairs, half within classes and half across them.

    Pairs are drawn with replacement. A kind of pair that does not exist is left out.
    """
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    # With the rows in class order, each row's class is a run that starts at `first`.
    size, first = counts[codes[order]], (counts.cumsum() - counts)[codes[order]]
    n, pairs = len(codes), [np.empty((0, 2), dtype=np.intp)]
    if size.max() > 1:
        i = rng.choice(np.flatnonzero(size > 1), n_pairs // 2)
        j = first[i] + (i - first[i] + rng.randint(1, size[i])) % size[i]
        pairs.append(np.column_stack([i, j]))
    if size.max() < n:
        i = rng.randint(n, size=n_pairs - n_pairs // 2)
        j = (first[i] + rng.randint(size[i], n)) % n
        pairs.append(np.column_stack([i, j]))
    return order[np.vstack(pairs)]


def pair_scatters(X: Floats, codes: Indices) -> tuple[Floats, Floats, int, int]:
    """Return C_S and C_D, the sums of xᵢⱼxᵢⱼᵀ over all pairs, and the pair counts.

    The pairs of m rows sum to m times the rows' scatter about their mean, so no
    pair is ever formed.
    """
    n, counts = len(X), np.bincount(codes)
    means = np.zeros((len(counts), X.shape[1]))
    np.add.at(means, codes, X / counts[codes, None])
    within, centered = X - means[codes], X - X.mean(axis=0)
    similar = within.T @ (counts[codes, None] * within)
    n_similar = int(counts @ (counts - 1)) // 2
    dissimilar = n * centered.T @ centered - similar
    return similar, dissimilar, n_similar, n * (n - 1) // 2 - n_similar
