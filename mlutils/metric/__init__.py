"""Metric learners, on one Mahalanobis base class."""

from mlutils.metric.itml import ITML
from mlutils.metric.lrml import LRML
from mlutils.metric.nca import NCA
from mlutils.metric.topology import TopologyPreserving

__all__ = ["ITML", "LRML", "NCA", "TopologyPreserving"]
