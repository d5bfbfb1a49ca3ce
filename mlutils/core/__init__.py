"""Building blocks of the estimators: input checks, rescaling and distances."""
