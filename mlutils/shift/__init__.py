"""Diagnosing covariate shift, and learning under it."""

from mlutils.shift.dmlpdr import DMLPDR

__all__ = ["DMLPDR"]
