"""The protocols of Lv, Li and Gao (2013): their splits, classifier and methods."""

from typing import NamedTuple

import numpy as np

from mlutils.core.neighbors import nearest
from mlutils.core.validation import Floats, Indices, check_option

#: The tables of the paper's Table 1. Each trains on five rows for each class.
UCI_TABLES = ("dermatology", "wine", "balance-scale", "soybean-large", "iris", "zoo")
UCI_DRAWS = ("balanced", "exhaustive", "random")

#: Training images of each class, in the paper's order of the classes.
COREL_SCHEMES = {
    1: (18, 5, 2, 2, 3, 10, 2, 3, 4, 11),
    2: (6,) * 10,
    3: (30, 5, 2, 15, 3, 30, 16, 25, 14, 40),
    4: (18,) * 10,
    5: (10, 27, 45, 15, 53, 5, 55, 30, 20, 40),
    6: (30,) * 10,
}
#: The label in `load_corel` of each class in the paper's order.
COREL_ORDER = (0, 1, 2, 3, 4, 6, 5, 7, 9, 8)
COREL_READINGS = ("shared", "disjoint", "sample", "retested")


class Split(NamedTuple):
    """Row numbers: those that teach the metric, that vote, and that are classified."""

    train: Indices
    reference: Indices
    test: Indices


def uci_split(y: Indices, seed: int, draw: str = "balanced") -> Split:
    """Draw five training rows for each class; they also vote, and the rest are tested.

    The paper gives only the totals, so `draw` says how to reach them.

    - "balanced": five of each class, but one row of every class is kept for testing.
    - "exhaustive": five of each class, or all that it has.
    - "random": any rows, whatever their class.

    Rows that a small class cannot supply are drawn at random from the others.

    Examples
    --------
    >>> y = np.repeat([0, 1], [4, 20])
    >>> np.bincount(y[uci_split(y, seed=0).train])
    array([3, 7])
    """
    check_option("draw", draw, UCI_DRAWS)
    place, counts = _places(y, seed), np.bincount(y)
    # Rows go into training in order of priority, and at random within one priority.
    priority = np.zeros(len(y)) if draw == "random" else 1.0 * (place >= 5)
    if draw == "balanced":
        priority[place == counts[y] - 1] = 2
    order = np.lexsort([np.random.default_rng([seed, 1]).random(len(y)), priority])
    train, test = map(np.sort, np.split(order, [5 * len(counts)]))
    return Split(train, train, test)


def corel_split(y: Indices, seed: int, scheme: int, reading: str = "shared") -> Split:
    """Draw a scheme's training sample, its 3-NN reference set and the test images.

    The paper's reference set has a tenth of the sample's size from each class, and
    "the remaining images" are tested. That can be read in several ways.

    - "shared": the reference set reuses training images as far as they go.
    - "disjoint": it has no image in common with the training sample.
    - "retested": as "shared", but every image outside the reference set is tested,
      training images included.
    - "sample": the training sample itself votes, biased or not. This is not what
      the paper describes, but is what a practitioner would have.

    For one seed, all readings have the same training sample, and the biased and the
    uniform scheme of one size have the same balanced reference set.

    Examples
    --------
    >>> y = np.arange(1000) // 100
    >>> [len(rows) for rows in corel_split(y, seed=0, scheme=1)]
    [60, 60, 919]
    """
    check_option("scheme", scheme, COREL_SCHEMES)
    check_option("reading", reading, COREL_READINGS)
    counts = np.array(COREL_SCHEMES[scheme])[np.argsort(COREL_ORDER)]
    place, each = _places(y, seed), counts.sum() // 10
    train, reference = place < counts[y], place < each
    if reading == "disjoint":
        reference = place >= np.bincount(y)[y] - each
    elif reading == "sample":
        reference = train
    test = ~reference if reading == "retested" else ~(reference | train)
    return Split(*map(np.flatnonzero, (train, reference, test)))


def _places(y: Indices, seed: int) -> Indices:
    """Return each row's place in a random queue of its own class."""
    rng, place = np.random.default_rng(seed), np.empty_like(y)
    for label, count in enumerate(np.bincount(y)):
        place[y == label] = rng.permutation(count)
    return place


def three_nn(reference: Floats, labels: Indices, queries: Floats) -> Indices:
    """Label each query by its three nearest rows; if all differ, by the nearest.

    Examples
    --------
    >>> three_nn(np.array([[0.0], [1], [3]]), np.array([0, 1, 2]), np.array([[2.9]]))
    array([2])
    """
    first, second, third = labels[nearest(reference, 3, queries)[1]].T
    return np.where(second == third, second, first)


def error_rate(Z: Floats, y: Indices, split: Split) -> float:
    """Return the percentage of a split's test rows that 3-NN gets wrong.

    Examples
    --------
    >>> y = np.repeat([0, 1], 20)
    >>> error_rate(y[:, None] + 0.0, y, uci_split(y, seed=0))
    0.0
    """
    guesses = three_nn(Z[split.reference], y[split.reference], Z[split.test])
    return 100 * float(np.mean(guesses != y[split.test]))
