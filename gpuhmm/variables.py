"""Arrays with named dimensions, which is how priors, parameters and results are passed around."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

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
