"""The telescoping HMM."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from gpuhmm import fields
from gpuhmm.backends.ops import Op
from gpuhmm.models.model import Merged
from gpuhmm.models.priors import STICKINESS
from gpuhmm.models.unknown_k import UnknownK


@dataclass(frozen=True)
class TelescopingHMM(UnknownK, Merged):
    """An HMM with a prior on its number of states, K.

    Row j of the transition matrix is Dirichlet(g + stickiness·[k = j]), where g is alpha (static weights) or alpha / K
    (dynamic). The first state's distribution is Dirichlet(initial).
    """

    kind = "telescoping"
    path_ops = (Op.SAMPLE_PATHS, Op.REDO_PATHS)
    _: KW_ONLY
    stickiness: float | fields.Form = field(default_factory=STICKINESS.copy)
    initial: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.positive("initial", self.initial, 1e12)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"initial": self.initial}
