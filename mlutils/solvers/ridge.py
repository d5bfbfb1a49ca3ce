"""Every leave-one-out solution of uLSIF, from one eigendecomposition."""

from collections.abc import Iterator

import numpy as np

from mlutils.core.parallel import row_blocks
from mlutils.core.validation import Floats, Indices


def leave_one_out(
    P: Floats, Q: Floats, lams: Floats, relative: float = 0.0
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield θ = max(0, (H + λI)⁻¹h) without source row i and target row j, in blocks.

    P and Q hold the bases at the source and target rows, which are paired in order;
    the shorter sample starts over when it runs out. Each block is (i, j, θ), with θ
    indexed by λ, pair and basis.

    With B = αPᵀP + βQᵀQ + λI, dropping rows p and q leaves (B − αppᵀ − βqqᵀ)θ = h.
    So θ = B⁻¹(h + αsp + βtq), where s = pᵀθ and t = qᵀθ solve two linear equations.
    """
    n, m = len(P), len(Q)
    alpha, beta = (1 - relative) / (n - 1), relative / (m - 1)
    values, V = np.linalg.eigh(alpha * (P.T @ P) + (beta and beta * (Q.T @ Q)))
    inverse = 1 / (np.maximum(values, 0) + lams[:, None])
    back, total = inverse[:, :, None] * V.T, Q.sum(axis=0) @ V
    for block in row_blocks(max(n, m), len(V) * len(lams), cells=2**16):
        pairs = np.arange(block.start, block.stop)
        i, j = pairs % n, pairs % m
        p, q = P[i] @ V, Q[j] @ V
        h = (total - q) / (m - 1)
        pp, ph = inverse @ (p * p).T, inverse @ (p * h).T
        if beta:
            pq, qq, qh = (inverse @ (q * other).T for other in (p, q, h))
            determinant = (1 - alpha * pp) * (1 - beta * qq) - alpha * beta * pq**2
            t = ((1 - alpha * pp) * qh + alpha * pq * ph) / determinant
            h, ph = h + beta * t[:, :, None] * q, ph + beta * t * pq
        goal = np.einsum("kr,rb->krb", alpha * ph / (1 - alpha * pp), p)
        goal += h
        theta = goal @ back
        yield i, j, np.maximum(theta, 0, out=theta)
