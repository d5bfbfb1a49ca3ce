import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from mlutils.solvers import nca_objective
from mlutils.solvers.nca import NCAProblem

OBJECTIVES = ["log", "expected"]


def draw(seed, n=25, d=3, rank=2, classes=3):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, d)), rng.permutation(n) % classes
    return rng.normal(size=(rank, d)), X, y, rng.uniform(0.1, 3, n)


def transcription(A, X, y, w, objective):
    """Equations 9 to 13 of Lv, Li and Gao (2013), term by term."""
    value, inner = 0.0, np.zeros((X.shape[1],) * 2)
    for i in range(len(X)):
        others = [k for k in range(len(X)) if k != i]
        pick = {k: w[k] * np.exp(-np.sum((A @ (X[i] - X[k])) ** 2)) for k in others}
        mates = [j for j in others if y[j] == y[i] and w[j] > 0]
        if not mates:
            continue
        p = {k: pick[k] / sum(pick.values()) for k in others}
        p_i = sum(p[j] for j in mates)
        outer = {k: np.outer(X[i] - X[k], X[i] - X[k]) for k in others}
        term = sum(p[k] * outer[k] for k in others)
        term = term - sum(p[j] * outer[j] for j in mates) / p_i
        value += w[i] * (np.log(p_i) if objective == "log" else p_i)
        inner += w[i] * term * (1 if objective == "log" else p_i)
    return value, 2 * A @ inner


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(4, 20),
    rank=st.integers(1, 3),
    classes=st.integers(2, 9),
    zeros=st.integers(0, 2),
    objective=st.sampled_from(OBJECTIVES),
)
def test_matches_the_equations(seed, n, rank, classes, zeros, objective):
    A, X, y, w = draw(seed, n, 3, rank, classes)
    w[:zeros] = 0
    ours = nca_objective(A / 2, X, y, w, objective)
    for got, want in zip(ours, transcription(A / 2, X, y, w, objective), strict=True):
        assert_allclose(got, want, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("n", [25, 700])
def test_gradient_matches_finite_differences(objective, n):
    A, X, y, w = draw(0, n)

    def value(flat):
        return nca_objective(flat.reshape(A.shape), X, y, w, objective)[0]

    gradient = nca_objective(A, X, y, w, objective)[1].ravel()
    assert_allclose(gradient, approx_fprime(A.ravel(), value, 1e-7), atol=1e-5 * n)


def test_matches_scikit_learn_over_several_blocks():
    A, X, y, _ = draw(1, n=900, d=5)
    peer = NeighborhoodComponentsAnalysis()
    peer.n_iter_ = 1
    value, gradient = peer._loss_grad_lbfgs(A.ravel(), X, y[:, None] == y)
    ours = nca_objective(A, X, y, objective="expected")
    assert_allclose(ours[0], value, rtol=1e-12)
    assert_allclose(ours[1].ravel(), gradient, rtol=1e-9)


def test_log_objective_is_exact_where_probabilities_underflow():
    A, X, y, w = draw(2)
    Z = 300 * X @ A.T
    logits = np.log(w) - ((Z[:, None] - Z) ** 2).sum(axis=2)
    np.fill_diagonal(logits, -np.inf)
    own = np.where(y[:, None] == y, logits, -np.inf)
    log_p = logsumexp(own, axis=1) - logsumexp(logits, axis=1)
    assert log_p.min() < -1000
    assert_allclose(nca_objective(300 * A, X, y, w)[0], w @ log_p, rtol=1e-10)


@pytest.mark.parametrize("scale", [1, 1000])
def test_single_precision_is_used_only_where_it_is_accurate(scale):
    A, X, y, w = draw(3, n=600)
    problem = NCAProblem(X, y, w, "log")
    exact, quick = problem.evaluate(scale * A), problem.evaluate(scale * A, single=True)
    assert_allclose(quick[0], exact[0], rtol=1e-5)
    assert_allclose(quick[1], exact[1], atol=1e-3 * np.abs(exact[1]).max())


@pytest.mark.parametrize("weight_on", ["anchors", "neighbors"])
def test_weight_in_one_place(weight_on):
    A, X, y, w = draw(4)
    on_anchors, on_neighbors = (w, 1) if weight_on == "anchors" else (1, w)
    want = 0
    for i in range(len(X)):
        pick = on_neighbors * np.exp(-(((X - X[i]) @ A.T) ** 2).sum(axis=1))
        pick[i] = 0
        want += (on_anchors * np.log(pick[y == y[i]].sum() / pick.sum()) + 0 * w)[i]
    assert_allclose(NCAProblem(X, y, w, "log", weight_on).evaluate(A)[0], want)


@pytest.mark.parametrize(
    ("offset", "factor"), list(itertools.product([0, 1e6], [1e-9, 1e9]))
)
def test_offset_changes_nothing_and_weights_scale_the_result(offset, factor):
    A, X, y, w = draw(5)
    moved = nca_objective(A, X + offset, y, factor * w)
    for got, want in zip(moved, nca_objective(A, X, y, w), strict=True):
        assert_allclose(got / factor, want, rtol=1e-7)


def test_memory_is_linear_in_the_rows():
    nca_objective(*draw(6))
    A, X, y, w = draw(6, n=12_000)
    tracemalloc.start()
    nca_objective(A, X, y, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * len(X) ** 2


def test_a_map_of_the_wrong_width_is_refused():
    A, X, y, _ = draw(7)
    with pytest.raises(ValueError, match="A has 2 columns, but X has 3"):
        nca_objective(A[:, :2], X, y)
