"""Distance metric learning under covariate shift and from a single class."""

from mlutils.metric import ITML, LRML, NCA, TopologyPreserving

__all__ = ["ITML", "LRML", "NCA", "TopologyPreserving"]
