"""The first state of a sequence: from Dirichlet probabilities of its own, or from the stationary distribution."""

from typing import Any

from gpuhmm import fields
from gpuhmm.transitions.given import STATIONARY, Given
from gpuhmm.transitions.kind import Keys, Kind


class Start(Kind):
    def __init__(self, keys: Keys, given: Given) -> None:
        initial = keys.get("initial", 1.0)
        if isinstance(initial, str):
            fields.choice("initial, if it is no number,", initial, [STATIONARY])
        self.stationary = self.keeps_rows = initial == STATIONARY and given.start is None
        # A stationary start is proposed from uniform probabilities.
        self.concentration = 1.0 if initial == STATIONARY else fields.positive("initial", initial, 1e12)

    def settings(self) -> dict[str, Any]:
        return {"initial": self.concentration, "stationary": self.stationary}
