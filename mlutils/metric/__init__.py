"""Metric learners, on one Mahalanobis base class."""

from mlutils.metric.nca import NCA

__all__ = ["NCA"]
