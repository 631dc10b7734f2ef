"""What a run has drawn for its members."""

from dataclasses import dataclass, field

import numpy as np

from gpuhmm.backends.layout import DRAW
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.results.convergence import ASSESSMENT, Regimes
from gpuhmm.settings import Stage


@dataclass
class Draws:
    """Chain c of member m has the number m·chains + c."""

    stages: list[Stage]
    trace: np.ndarray  # [draw, member, chain], from the last stage that each member completed
    completed: np.ndarray  # [member]: how many stages
    assessment: np.ndarray  # [member]
    parameter_draws: ParameterDraws = field(default_factory=ParameterDraws)
    failures: dict[int, str] = field(default_factory=dict)  # by member
    regimes: dict[int, Regimes] = field(default_factory=dict)  # of the parameter draws; a checkpoint leaves them out

    @staticmethod
    def blank(stages: list[Stage], members: int, chains: int) -> "Draws":
        trace = np.zeros((len(stages[0].draws), members, chains), DRAW)
        return Draws(stages, trace, np.zeros(members, np.int64), np.full(members, np.nan, ASSESSMENT))

    def take_over(self, other: "Draws", theirs: np.ndarray, ours: np.ndarray) -> None:
        """Copy all that belongs to those members of another run, except the parameter draws."""
        self.trace[:, ours] = other.trace[:, theirs]
        self.completed[ours] = other.completed[theirs]
        self.assessment[ours] = other.assessment[theirs]
        pairs = list(zip(theirs.tolist(), ours.tolist(), strict=True))
        self.regimes |= {place: other.regimes[member] for member, place in pairs if member in other.regimes}
        self.failures |= {place: other.failures[member] for member, place in pairs if member in other.failures}

    def add_parameters(self, parts: list[ParameterDraws]) -> None:
        """Add these draws in order, keeping only those of each member's last completed stage."""
        parts = [self.parameter_draws, *parts]
        chains, sweeps = (np.concatenate([part.draws[name] for part in parts]) for name in ("chain", "sweep"))
        completed = self.completed[chains // self.trace.shape[2]]
        wanted = np.zeros(len(sweeps), bool)
        for count, stage in enumerate(self.stages, 1):
            wanted |= (completed == count) & np.isin(sweeps, stage.parameter_draws)
        order = np.lexsort((sweeps, chains))
        self.parameter_draws = ParameterDraws.select_from(parts, order[wanted[order]])
