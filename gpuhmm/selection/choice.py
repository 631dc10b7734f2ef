"""What `auto` chose for one series."""

import json
from dataclasses import dataclass, replace
from enum import StrEnum

from gpuhmm.families.terms import harmonics_of


class Dynamics(StrEnum):
    """What a value depends on beside its state. Each has the words that follow the family's name in a summary."""

    LEVELS = ""
    LAG = " with a lag"
    CHANGES = " of the changes"
    LAGS = " with {size:g} lags"
    SEASON = " with a season of {size:g} steps"
    WINDOWS = " of windows of {size:g} steps"


@dataclass(frozen=True, order=True)
class Choice:
    families: tuple[str, ...]  # one for each column, or one for them all
    dynamics: Dynamics = Dynamics.LEVELS
    offsets: bool = False  # whether each sequence has a fixed baseline, as earlier releases gave them
    size: float = 0  # the number of lags, the season's period or the windows' width
    varies: bool = False  # whether each member has a level of its own

    def __bool__(self) -> bool:
        return bool(self.families)

    def __str__(self) -> str:
        members = " + offsets" * self.offsets + " + varying levels" * self.varies
        return ", ".join(self.families) + self.dynamics.format(size=self.size) + members

    @property
    def width(self) -> int:
        """The steps that one state of the chain covers."""
        return int(self.size) if self.dynamics == Dynamics.WINDOWS else 1

    def batch_key(self) -> "Choice":
        """Choices with the same key have the same compiled code, and share batches."""
        if self.dynamics == Dynamics.SEASON:
            return replace(self, size=len(harmonics_of(self.size)))
        return replace(self, size=0) if self.dynamics == Dynamics.WINDOWS else self

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"dynamics": self.dynamics.name})

    @staticmethod
    def from_json(text: str) -> "Choice":
        stored = json.loads(text)
        return Choice(**stored | {"families": tuple(stored["families"]), "dynamics": Dynamics[stored["dynamics"]]})


NOT_CHOSEN = Choice(())  # where the user named the family
