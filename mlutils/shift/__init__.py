"""Diagnosing covariate shift, and learning under it."""

from mlutils.shift.diagnosis import ShiftDiagnosis, diagnose_shift
from mlutils.shift.dmlpdr import DMLPDR
from mlutils.shift.knn import ShiftAwareKNN
from mlutils.shift.report import ShiftReport
from mlutils.shift.target import target_accuracy

__all__ = [
    "DMLPDR",
    "ShiftAwareKNN",
    "ShiftDiagnosis",
    "ShiftReport",
    "diagnose_shift",
    "target_accuracy",
]
