"""Distance metric learning under covariate shift and from a single class."""

from mlutils.metric import NCA

__all__ = ["NCA"]
