"""Distance metric learning under covariate shift and from a single class."""

from mlutils.metric import ITML, LRML, NCA, TopologyPreserving
from mlutils.oneclass import SVDD, KMeansDistance, KNNDistance, NNRatio
from mlutils.shift import DMLPDR

__all__ = [
    "DMLPDR",
    "ITML",
    "LRML",
    "NCA",
    "SVDD",
    "KMeansDistance",
    "KNNDistance",
    "NNRatio",
    "TopologyPreserving",
]
