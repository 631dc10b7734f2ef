"""What the operations need to know of an emission family when they are compiled."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from gpuhmm.device.modules import load_module


@dataclass(frozen=True)
class Specialisation:
    code: str  # a Python module, whose `__all__` lists the family's functions
    columns: int
    feature_count: int  # floats a time point
    prior_count: int  # doubles a series
    parameter_count: int  # doubles a state
    coefficient_count: int  # floats a state
    statistic_count: int  # doubles a state
    expansion_count: int  # doubles in a state's expansion of its log-likelihood; 0 if every part is conjugate
    effect_count: int  # shifts and stretches that each member has
    most_missing: int  # cells in a row whose columns depend on one another
    slope_count: int  # the last features, which are the covariates of the transition out of their step
    logit_count: int  # the last parameters and coefficients: for each next state, a log probability and its slopes
    tiled: bool  # whether the CPU density takes a vector of lanes' observations
    moments: bool  # whether it is one Gaussian column, whose statistics are a count, a sum and a sum of squares
    counted: bool  # whether they are counts, whose sums are the same in any order
    draws_from_statistics: bool  # or else they only guide splits
    parts: tuple[tuple[int, ...], ...]  # those that aren't conjugate, as `metropolis/parts.py` reads them

    @property
    def constants(self) -> dict[str, int]:
        return {name: int(value) for name, value in vars(self).items() if name not in ("code", "parts")}

    @property
    def module(self) -> ModuleType:
        return load_module(self.code)

    @property
    def functions(self) -> list[Any]:
        return [getattr(self.module, name) for name in self.module.__all__]
