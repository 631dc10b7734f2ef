"""An emission that is another, but for what it changes."""

from dataclasses import dataclass

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.families.emission import Emission
from gpuhmm.variables import Arrays, Variables


@dataclass(frozen=True)
class Wrapping(Emission):
    inner: Emission

    @property
    def lags(self) -> int:
        return self.inner.lags

    def parts(self, dataset: Dataset) -> list[Part]:
        return self.inner.parts(dataset)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return self.inner.decode(parameters, resolved)

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return self.inner.widths(parameters)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return self.inner.coefficients(states, resolved)

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return self.inner.spreads(states, resolved)

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return self.inner.signature(states, resolved, occupancy)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return self.inner.free_parameters(resolved, states)
