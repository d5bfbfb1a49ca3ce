"""Every leave-one-out solution of uLSIF, from one eigendecomposition."""

from collections.abc import Iterator

import numpy as np

from mlutils.core.validation import Floats


def leave_one_out(
    P: Floats, Q: Floats, lams: Floats, relative: float = 0.0
) -> Iterator[Floats]:
    """Yield, for each λ, the matrix whose row i is θ = max(0, (H + λI)⁻¹h) without i.

    P and Q hold the bases at the source and target rows. Both samples lose row i,
    p and q; the shorter one starts over when it runs out. With B = αPᵀP + βQᵀQ + λI
    and h the mean of the other target rows, (B − αppᵀ − βqqᵀ)θ = h gives
    θ = B⁻¹(h + αsp + βtq), where s = pᵀθ and t = qᵀθ solve two linear equations.
    """
    n, m = len(P), len(Q)
    alpha, beta = (1 - relative) / (n - 1), relative / (m - 1)
    values, V = np.linalg.eigh(alpha * P.T @ P + (beta and beta * Q.T @ Q))
    p, q = (np.resize(F @ V, (max(n, m), len(V))) for F in (P, Q))
    h = (Q.sum(axis=0) @ V - q) / (m - 1)
    inverse = 1 / (np.maximum(values, 0) + lams[:, None])
    pairs = (p, p), (p, q), (q, q), (p, h), (q, h)
    pp, pq, qq, ph, qh = (inverse @ (u * v).T for u, v in pairs)
    determinant = (1 - alpha * pp) * (1 - beta * qq) - alpha * beta * pq**2
    s = ((1 - beta * qq) * ph + beta * pq * qh) / determinant
    t = ((1 - alpha * pp) * qh + alpha * pq * ph) / determinant
    for k in range(len(lams)):
        goal = p * (alpha * s[k, :, None])
        goal += h + q * (beta * t[k, :, None]) if beta else h
        theta = goal @ (V * inverse[k]).T
        yield np.maximum(theta, 0, out=theta)
