"""The papers' protocols, their reported tables, and paired statistics."""

from mlutils.experiments.runner import run_repeats
from mlutils.experiments.statistics import mean_interval, paired_difference

__all__ = ["mean_interval", "paired_difference", "run_repeats"]
