"""The mixture of finite mixtures."""

from dataclasses import dataclass
from typing import Any

from gpuhmm.backends.ops import Op
from gpuhmm.models.unknown_k import UnknownK


@dataclass(frozen=True)
class Mixture(UnknownK):
    """Independent points from K components, whose weights are Dirichlet(alpha), or Dirichlet(alpha / K) if dynamic."""

    kind = "mixture"
    ordered = False
    path_ops = (Op.ALLOCATE_POINTS,)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"mixture": True}
