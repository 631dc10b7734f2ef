"""The telescoping HMM."""

from dataclasses import KW_ONLY, dataclass, field

from gpuhmm import fields
from gpuhmm.backends.ops import Op
from gpuhmm.models.model import Merged
from gpuhmm.models.unknown_k import UnknownK
from gpuhmm.transitions.rows import STICKINESS


@dataclass(frozen=True)
class TelescopingHMM(UnknownK, Merged):
    """An HMM with a prior on its number of states, K.

    Row j of the transition matrix is Dirichlet(g + stickiness·[k = j]), where g is alpha (static weights) or alpha / K
    (dynamic). The first state's distribution is Dirichlet(initial), or "stationary". `known` names a column that gives
    the state at some steps.
    """

    kind = "telescoping"
    path_ops = (Op.SAMPLE_PATHS, Op.REDO_PATHS)
    _: KW_ONLY
    stickiness: float | fields.Form = field(default_factory=STICKINESS.copy)
    initial: float | str = 1.0
    known: str | None = None

    def sweep(self) -> tuple[Op, ...]:
        if not self.transitions.keeps_rows:
            return super().sweep()
        return (
            *(Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.SPLIT_MERGE),
            *(Op.DRAW_K, Op.CHECK_ROOM, Op.UPDATE_ROWS, Op.DRAW_EMISSIONS),
            *(*self.path_ops, Op.TALLY, Op.RECORD, Op.KEEP_ROWS, Op.COMPACT),
        )
