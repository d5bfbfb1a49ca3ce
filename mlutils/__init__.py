"""Distance metric learning under covariate shift and from a single class."""
