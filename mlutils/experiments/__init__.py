"""The papers' protocols, their reported tables, and paired statistics."""

from mlutils.experiments.runner import run_repeats
from mlutils.experiments.statistics import (
    mean_interval,
    outcomes,
    paired_difference,
    verdict,
)

__all__ = ["mean_interval", "outcomes", "paired_difference", "run_repeats", "verdict"]
