"""3-NN errors of default NCA on raw tables, beside scikit-learn's on scaled ones.

The defaults were developed on other data sets, and checked on other splits of the
eight UCI tables than the ones used here.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import record
from mlutils import NCA
from mlutils.datasets import UCI_NAMES, load_uci
from mlutils.experiments import mean_interval, paired_difference, run_repeats

PEER = "scikit-learn, standardised"


def trial(seed: int, table: str, split: str) -> Iterator[dict[str, Any]]:
    """Score each method on one split; every class keeps a row to test."""
    bunch = load_digits() if table == "digits" else load_uci(table)
    X, y, rng = bunch.data, bunch.target, np.random.default_rng(seed)
    train = np.zeros(len(y), dtype=bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        train[rows[: len(rows) // 2 if split == "half" else min(5, len(rows) - 1)]] = 1
    steps = {
        "Euclidean": [],
        PEER: [StandardScaler(), NeighborhoodComponentsAnalysis()],
        "mlutils": [NCA()],
    }
    if table == "digits":
        steps["scikit-learn, raw"] = [NeighborhoodComponentsAnalysis()]
    for method, learner in steps.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = make_pipeline(*learner, KNeighborsClassifier(3))
            model.fit(X[train], y[train])
        yield {"method": method, "error": 1 - model.score(X[~train], y[~train])}


def main() -> None:
    """Print and record the errors, their paired differences and the mean savings."""
    tables, splits = [*UCI_NAMES, "digits"], ["5 a class", "half"]
    results = run_repeats(trial, 30, split=splits, table=tables)
    groups = ["split", "table"]
    summary = mean_interval(results, "error", [*groups, "method"]).join(
        paired_difference(results, "error", PEER, groups).add_prefix("difference ")
    )
    errors = summary["mean"].unstack()
    uci = errors.drop("digits", level="table")
    totals = uci.groupby("split").sum()
    saved = (1 - uci["mlutils"] / uci[PEER]).groupby("split").mean().to_frame("mean")
    saved["pooled"] = 1 - totals["mlutils"] / totals[PEER]
    print(
        errors.round(4).to_string(),
        "Share of errors saved on UCI:",
        saved.round(3),
        sep="\n",
    )
    rows = [row.dropna().to_dict() for _, row in summary.reset_index().iterrows()]
    record("quality-nca", rows, "python -m benchmarks.quality.nca")


if __name__ == "__main__":
    main()
