"""The numerical cores: arrays in, arrays out."""

from mlutils.solvers.nca import nca_objective

__all__ = ["nca_objective"]
