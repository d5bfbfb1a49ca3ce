"""What a ShiftAwareKNN knows about its own accuracy on the target."""

from dataclasses import dataclass
from html import escape

import pandas as pd

from mlutils.shift.diagnosis import ShiftDiagnosis
from mlutils.shift.validation import proportion_interval

_ENOUGH_ROWS = 3


@dataclass(frozen=True, eq=False, repr=False)
class ShiftReport:
    """The ``report_`` of a :class:`ShiftAwareKNN`; it shows as a table in Jupyter.

    Attributes
    ----------
    accuracy : float
        The estimated accuracy on the target, from held-out source rows.
    effective_sample_size : float
        The number of labelled target rows that would give as precise an estimate.
    tau : float
        The flattening used.
    cv_results : DataFrame
        Each τ's cross-validated accuracy, plain (``source``) and ``weighted``.
    diagnosis : ShiftDiagnosis

    Examples
    --------
    >>> from mlutils import ShiftAwareKNN
    >>> from mlutils.datasets import make_two_regions
    >>> toy = make_two_regions()
    >>> model = ShiftAwareKNN().fit(toy.X, toy.y, X_target=toy.X_target)
    >>> low, high = model.report_.interval
    >>> model.report_.trusted, low < model.score(toy.X_target, toy.y_target) < high
    (True, True)
    """

    accuracy: float
    effective_sample_size: float
    tau: float
    cv_results: pd.DataFrame
    diagnosis: ShiftDiagnosis

    @property
    def verdict(self) -> str:
        """The diagnosis: "none", "correctable" or "poor overlap"."""
        return self.diagnosis.verdict

    @property
    def interval(self) -> tuple[float, float]:
        """An approximate 95% interval for the accuracy on the target."""
        return proportion_interval(self.accuracy, self.effective_sample_size)

    @property
    def trusted(self) -> bool:
        """False if the overlap is poor, or under three effective rows are left."""
        enough = self.effective_sample_size >= _ENOUGH_ROWS
        return enough and self.verdict != "poor overlap"

    @property
    def explanation(self) -> str:
        """What the estimate rests on, or why it cannot be trusted."""
        if self.verdict == "poor overlap":
            return f"Do not trust this estimate. {self.diagnosis.explanation}"
        worth = f"is worth a test on about {self.effective_sample_size:.0f} target rows"
        if not self.trusted:
            return f"Do not trust this estimate: it {worth}. Label more rows."
        return f"The estimate {worth}, if one rule labels both samples."

    def _summary(self) -> dict[str, str]:
        low, high = self.interval
        return {
            "Shift": self.verdict,
            "Flattening τ": f"{self.tau:g}",
            "Source accuracy": f"{self.cv_results['source'][self.tau]:.0%}",
            "Target accuracy": f"{self.accuracy:.0%} ({low:.0%} to {high:.0%})",
            "Trusted": "yes" if self.trusted else "no",
        }

    def __repr__(self) -> str:
        rows = "".join(f"{name}: {value}\n" for name, value in self._summary().items())
        return rows + self.explanation

    def _repr_html_(self) -> str:
        table = pd.DataFrame({"": self._summary()}).to_html(header=False, border=0)
        return f"<div>{table}<p>{escape(self.explanation)}</p></div>"
