"""Detectors that learn from the normal class alone."""

from mlutils.oneclass.kmeans import KMeansDistance
from mlutils.oneclass.knn import KNNDistance
from mlutils.oneclass.nn_ratio import NNRatio
from mlutils.oneclass.svdd import SVDD

__all__ = ["SVDD", "KMeansDistance", "KNNDistance", "NNRatio"]
