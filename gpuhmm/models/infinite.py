"""The infinite HMM, by beam sampling."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from gpuhmm import fields
from gpuhmm.backends.ops import Op
from gpuhmm.models.model import Merged
from gpuhmm.transitions.rows import ALPHA, STICKINESS

# Plain slices shut a transition of probability p at all but a share p of the steps, so change points hardly shift.
SLICE_CEILING = 1 / 512


@dataclass(frozen=True)
class InfiniteHMM(Merged):
    """The sticky HDP-HMM: β ~ GEM(gamma), and row j is a Dirichlet process on alpha·β + stickiness·[k = j]."""

    kind = "infinite"
    sliced = True
    _: KW_ONLY
    alpha: float | fields.Form = field(default_factory=ALPHA.copy)
    gamma: float | fields.Form = field(default_factory=lambda: {"gamma": [2, 2]})
    stickiness: float | fields.Form = field(default_factory=STICKINESS.copy)
    moves: bool = True

    def splits_and_merges(self) -> bool:
        return fields.switch("moves", self.moves)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"infinite": True, "slice_ceiling": SLICE_CEILING if self.moves else 1}

    def sweep(self) -> tuple[Op, ...]:
        return (
            *(Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.SPLIT_MERGE),
            *(Op.UPDATE_HIERARCHY, Op.DRAW_ROWS),  # in this order, since the first integrates the rows out
            *(Op.DRAW_SLICES, Op.COUNT_STATES, Op.CHECK_ROOM, Op.MAKE_STATES, Op.DRAW_EMISSIONS),
            *(Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.TALLY, Op.SCORE_PATHS, Op.RECORD, Op.COMPACT),
        )
