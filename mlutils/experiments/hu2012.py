"""The protocols and reported results of Hu, Lu and Xu (2012)."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlutils.core.validation import Floats, check_option
from mlutils.datasets import load_mnist, load_uci, make_gaussian_layout

Split = tuple[Floats, Floats, NDArray[np.bool_]]

# Each task's table, and its normal class.
_UCI = {
    "iris versicolor": ("iris", "versicolor"),
    "iris virginica": ("iris", "virginica"),
    "wine 1": ("wine", "class_0"),
    "wine 2": ("wine", "class_1"),
    "ionosphere good": ("ionosphere", "good"),
    "sonar mines": ("sonar", "M"),
}
#: The tasks of each of the paper's three tables.
TASKS = {
    1: ("gaussian 1", "gaussian 2"),
    2: tuple(_UCI),
    3: tuple(f"mnist {digit}" for digit in (1, 3, 5, 7, 9)),
}
#: The paper's number of repeats for each table.
REPEATS = {1: 20, 2: 20, 3: 10}

_uci, _mnist = cache(load_uci), cache(load_mnist)


def split(task: str, seed: int) -> Split:
    """Draw one repeat: normal training rows, test rows, and which are outliers.

    Parameters
    ----------
    task : str
        One of `TASKS`, or "mnist" followed by any other digit.
    seed : int
        The number of the repeat.

    Examples
    --------
    >>> X, X_test, is_outlier = split("sonar mines", seed=0)
    >>> X.shape, np.bincount(is_outlier).tolist()
    ((55, 60), [56, 97])
    """
    digits = [f"mnist {digit}" for digit in range(10)]
    check_option("task", task, [*TASKS[1], *TASKS[2], *digits])
    if task in TASKS[1]:
        clusters = make_gaussian_layout(int(task[-1]), random_state=seed)
        return clusters.X, clusters.X_test, clusters.is_outlier
    rng = np.random.RandomState(seed)
    if task in _UCI:
        name, label = _UCI[task]
        data = _uci(name)
        normal = data.target == data.target_names.index(label)
        train = rng.permutation(np.flatnonzero(normal))[: normal.sum() // 2]
        test = np.setdiff1d(np.arange(len(normal)), train)
    else:
        data = _mnist()
        normal = data.target == int(task[-1])
        pools = [normal & ~data.is_test]
        pools += [(data.target == digit) & data.is_test for digit in range(10)]
        draws = [rng.permutation(np.flatnonzero(pool))[:200] for pool in pools]
        train, test = draws[0], np.concatenate(draws[1:])
    return data.data[train].astype(float), data.data[test].astype(float), ~normal[test]


def reported() -> pd.DataFrame:
    """Return the 156 AUCs of Tables 1 to 3, with "LM" renamed "Learnt".

    Examples
    --------
    >>> reported().iloc[0].tolist()[1:4], len(reported())
    (['gaussian 1', 'Euclidean', '1-NN'], 156)
    """
    wide = pd.read_csv(Path(__file__).parent / "data" / "hu2012-auc.csv")
    wide = wide.replace({"metric": {"LM": "Learnt"}})
    wide = wide.rename(columns={"metric": "method"})
    return wide.melt(["table", "task", "method"], var_name="detector", value_name="auc")
