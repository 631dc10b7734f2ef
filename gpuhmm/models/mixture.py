"""The mixture of finite mixtures."""

from dataclasses import dataclass
from typing import Any

from gpuhmm.backends.ops import Op
from gpuhmm.models.model import Sampler
from gpuhmm.models.priors import Concentration, concentration
from gpuhmm.models.unknown_k import UnknownK


@dataclass(frozen=True)
class Mixture(UnknownK):
    """Independent points from K components, whose weights are Dirichlet(alpha), or Dirichlet(alpha / K) if dynamic."""

    kind = "mixture"
    ordered = False

    def concentrations(self) -> dict[str, Concentration]:
        return {"alpha": concentration("alpha", self.alpha)}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"mixture": True}

    def sweep(self, sampler: Sampler) -> None:
        sampler.run(Op.GATHER_STATISTICS)
        sampler.split_and_merge()
        sampler.run(Op.UPDATE_CONCENTRATIONS, Op.DRAW_K)
        sampler.regroup()
        sampler.run(Op.DRAW_EMISSIONS, Op.DRAW_ROWS)
        sampler.run(Op.ALLOCATE_POINTS, Op.TALLY)
        sampler.record()
        sampler.run(Op.COMPACT)
