"""Arrays with named dimensions, which is how priors, parameters and results are passed around."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpuhmm.errors import InputError

MOST_ROUNDING = 0.02  # of a sum of given probabilities
Arrays = dict[str, np.ndarray]


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray

    def padded(self, shape: tuple[int, ...]) -> "Variable":
        """To at least this shape, with NaN. Series with fewer lags than others need that."""
        missing = np.maximum(np.subtract(shape, self.values.shape), 0)
        if not missing.any():
            return self
        return self._replace(values=np.pad(self.values, [(0, size) for size in missing], constant_values=np.nan))


Variables = dict[str, Variable]


def values_of(variables: Mapping[str, Variable]) -> Arrays:
    return {name: variable.values for name, variable in variables.items()}


def by_column(**values: np.ndarray) -> Variables:
    return {name: Variable(("column",), value) for name, value in values.items()}


def summing_to_one(name: str, values: np.ndarray) -> np.ndarray:
    """Given probabilities along the last axis. They may have been rounded, as a paper's are."""
    totals = values.sum(axis=-1, keepdims=True)
    if not (values >= 0).all():
        raise InputError(f"the given {name} must be probabilities, from 0 to 1")
    for total in totals[~(np.abs(totals - 1) <= MOST_ROUNDING)][:1]:
        raise InputError(f"the given {name} must sum to 1{' for each state' * (values.ndim > 1)}, not {total:g}")
    return values / totals
