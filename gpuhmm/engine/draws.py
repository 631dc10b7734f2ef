"""What a run has drawn for its members."""

from dataclasses import dataclass, field

import numpy as np

from gpuhmm.backends.layout import DRAW
from gpuhmm.engine.kept import Kept
from gpuhmm.engine.settings import Stage
from gpuhmm.results.convergence import ASSESSMENT


@dataclass
class Draws:
    """Chain c of member m has the number m·chains + c."""

    stages: list[Stage]
    trace: np.ndarray  # [draw, member, chain], from the last stage that each member completed
    completed: np.ndarray  # [member]: how many stages
    assessment: np.ndarray  # [member]
    kept: Kept = field(default_factory=Kept)
    failures: dict[int, str] = field(default_factory=dict)  # by member

    @staticmethod
    def blank(stages: list[Stage], members: int, chains: int) -> "Draws":
        trace = np.zeros((len(stages[0].draws), members, chains), DRAW)
        return Draws(stages, trace, np.zeros(members, np.int64), np.full(members, np.nan, ASSESSMENT))

    def take_over(self, other: "Draws", theirs: np.ndarray, ours: np.ndarray) -> None:
        """All that belongs to those members of another run but `kept`."""
        self.trace[:, ours], self.completed[ours] = other.trace[:, theirs], other.completed[theirs]
        self.assessment[ours] = other.assessment[theirs]
        pairs = zip(theirs.tolist(), ours.tolist(), strict=True)
        self.failures |= {own: other.failures[member] for member, own in pairs if member in other.failures}

    def add_kept(self, parts: list[Kept]) -> None:
        """Put them in order, less those that are not of their member's last completed stage."""
        kept = Kept.join([self.kept, *parts])
        completed, sweeps = self.completed[kept.draws["chain"] // self.trace.shape[2]], kept.draws["sweep"]
        wanted = np.zeros(len(sweeps), bool)
        for count, stage in enumerate(self.stages, 1):
            wanted |= (completed == count) & np.isin(sweeps, stage.parameter_draws)
        order = np.lexsort((sweeps, kept.draws["chain"]))
        self.kept = kept.select(order[wanted[order]])
