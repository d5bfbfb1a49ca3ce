"""Metric learners, on one Mahalanobis base class."""

from mlutils.metric.itml import ITML
from mlutils.metric.lrml import LRML
from mlutils.metric.mahalanobis import Mahalanobis
from mlutils.metric.nca import NCA
from mlutils.metric.sparse_logdet import SparseLogDet
from mlutils.metric.topology import TopologyPreserving

__all__ = ["ITML", "LRML", "NCA", "Mahalanobis", "SparseLogDet", "TopologyPreserving"]
