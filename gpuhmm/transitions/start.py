"""The first state of a sequence: from Dirichlet probabilities of its own, or from the stationary distribution."""

from typing import Any

from gpuhmm import fields
from gpuhmm.transitions.kind import Keys, Kind

STATIONARY = "stationary"


class Start(Kind):
    def __init__(self, keys: Keys) -> None:
        initial = keys.get("initial", 1.0)
        self.stationary = self.keeps_rows = isinstance(initial, str)
        if self.stationary:
            fields.choice("initial, if it is no number,", initial, [STATIONARY])
        # A stationary start is proposed from uniform probabilities.
        self.concentration = 1.0 if self.stationary else fields.positive("initial", initial, 1e12)

    def settings(self) -> dict[str, Any]:
        return {"initial": self.concentration, "stationary": self.stationary}
