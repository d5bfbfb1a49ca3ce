"""The UCI tables, read from files that ship with the package."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, load_wine
from sklearn.utils import Bunch

from mlutils.core.validation import check_option

_FOLDER = Path(__file__).parent / "data"
_CREATORS = {
    "dermatology": "Ilter and Guvenir, doi:10.24432/C5FK5P",
    "balance-scale": "Siegler, doi:10.24432/C5488X",
    "soybean-large": "Michalski and Chilausky, doi:10.24432/C5JG6Z",
    "zoo": "Forsyth, doi:10.24432/C5R59V",
    "ionosphere": "Sigillito, Wing, Hutton and Baker, doi:10.24432/C5W01B",
    "sonar": "Gorman and Sejnowski, doi:10.24432/C5T01Q",
    "iris": "Fisher, as distributed with scikit-learn",
    "wine": "Aeberhard and Forina, as distributed with scikit-learn",
}

#: The names that `load_uci` takes.
UCI_NAMES = tuple(_CREATORS)


def load_uci(name: str) -> Bunch:
    """Load the complete rows of one of eight UCI tables, in their raw units.

    Parameters
    ----------
    name : str
        "dermatology", "balance-scale", "soybean-large", "zoo", "ionosphere",
        "sonar", "iris" or "wine".

    Returns
    -------
    Bunch
        ``data`` (floats), ``target`` (integers that index ``target_names``),
        ``feature_names`` and ``credit``.

    Examples
    --------
    >>> sonar = load_uci("sonar")
    >>> sonar.data.shape, sonar.target_names
    ((208, 60), ['M', 'R'])
    """
    check_option("name", name, UCI_NAMES)
    if name in ("iris", "wine"):
        source = (load_iris if name == "iris" else load_wine)(as_frame=True)
        features, labels = source.data, source.target_names[source.target]
    else:
        features = pd.read_csv(_FOLDER / "uci" / f"{name}.csv").dropna()
        labels = features.pop("class")
    classes, target = np.unique(labels, return_inverse=True)
    return Bunch(
        data=np.array(features, dtype=np.float64, order="C"),
        target=target,
        target_names=[str(label) for label in classes],
        feature_names=list(features.columns),
        credit=f"UCI Machine Learning Repository: {_CREATORS[name]}",
    )


def load_wine_quality() -> Bunch:
    """Load 1,599 red and 4,898 white wines: one set of columns, two distributions.

    Returns
    -------
    Bunch
        ``data`` (a DataFrame of 11 measurements), ``target`` (a Series of tasters'
        scores, from 3 to 9), the mask ``is_red``, ``feature_names`` and ``credit``.

    Examples
    --------
    >>> wines = load_wine_quality()
    >>> wines.data[wines.is_red].shape, wines.feature_names[-1]
    ((1599, 11), 'alcohol')
    """
    red, white = (
        pd.read_csv(_FOLDER / "wine_quality" / f"winequality-{colour}.csv", sep=";")
        for colour in ("red", "white")
    )
    table = pd.concat([red, white], ignore_index=True)
    quality = table.pop("quality")
    return Bunch(
        data=table,
        target=quality,
        is_red=np.arange(len(table)) < len(red),
        feature_names=list(table.columns),
        credit="UCI Machine Learning Repository: Cortez et al. (2009)",
    )
