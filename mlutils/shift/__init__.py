"""Diagnosing covariate shift, and learning under it."""

from mlutils.shift.diagnosis import ShiftDiagnosis, diagnose_shift
from mlutils.shift.dmlpdr import DMLPDR

__all__ = ["DMLPDR", "ShiftDiagnosis", "diagnose_shift"]
