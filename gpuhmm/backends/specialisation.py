"""What the operations need to know of an emission family when they are compiled."""

import hashlib
import linecache
import sys
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Specialisation:
    code: str  # a Python module, whose `__all__` lists the family's functions
    columns: int
    feature_count: int  # floats a time point
    prior_count: int  # doubles a series
    parameter_count: int  # doubles a state
    coefficient_count: int  # floats a state
    statistic_count: int  # doubles a state
    most_missing: int  # cells in a row whose columns depend on one another
    tiled: bool  # whether the CPU density takes a vector of lanes' observations
    moments: bool  # whether the statistics are one feature's count, sum and sum of squares
    counted: bool  # whether they are counts, whose sums are the same in any order

    @property
    def constants(self) -> dict[str, int]:
        return {name: int(value) for name, value in vars(self).items() if name != "code"}

    @property
    def module(self) -> ModuleType:
        return _module(self.code)

    @property
    def functions(self) -> list[Any]:
        return [getattr(self.module, name) for name in self.module.__all__]


@cache
def _module(code: str) -> ModuleType:
    """It is named by its text, so that compiled code is reused only while the family is unchanged."""
    name = f"gpuhmm_family_{hashlib.sha256(code.encode()).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = f"{name}.py"
    linecache.cache[module.__file__] = len(code), None, code.splitlines(keepends=True), module.__file__
    exec(compile(code, module.__file__, "exec"), vars(module))
    return module
