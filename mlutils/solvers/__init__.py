"""The numerical cores: arrays in, arrays out."""

from mlutils.solvers.nca import nca_objective
from mlutils.solvers.svdd import svdd_dual

__all__ = ["nca_objective", "svdd_dual"]
