"""An emission whose parameters are all given. The sampler has each state's number and coefficients, and draws none."""

from dataclasses import dataclass, replace

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.triangular import copy
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context, Encoded, Predictive
from gpuhmm.families.wrapping import Wrapping
from gpuhmm.variables import Arrays, Variable, Variables, values_of


def shaped(given: Arrays, name: str, positive: bool = False, **sizes: int) -> Variable:
    """A given parameter, whose entry for each state must fill dimensions of these sizes."""
    values = given[name]
    if [size for size in values.shape[1:] if size > 1] != [size for size in sizes.values() if size > 1]:
        each = " × ".join(f"{size} {dimension}s" for dimension, size in sizes.items() if size > 1) or "one number"
        advice = "; set `order` to the number of lags" * ("lag" in sizes)
        raise InputError(f"the given {name} must have {each} for each state, not {values[0].tolist()}{advice}")
    for value in values[~np.isfinite(values) | (positive & (values <= 0))][:1]:
        raise InputError(f"the given {name} must be {'positive' if positive else 'finite'}, not {value:g}")
    return Variable(tuple(sizes), values.reshape(len(values), *sizes.values()))


@dataclass(frozen=True)
class Held(Wrapping):
    states: Variables  # each with a first axis for the states

    is_given = True

    @property
    def has_context(self) -> bool:
        return self.inner.has_context

    @property
    def is_unbounded(self) -> bool:
        return self.inner.is_unbounded

    def parts(self, dataset: Dataset) -> list[Part]:
        [part] = self.inner.parts(dataset)
        count = 1 + part.coefficient_count
        return [part._replace(held_by=__name__, parameter_count=count, expansion_count=0)]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        """Only the units are used, and they don't depend on the steps' order."""
        return self.inner.resolve(series, False)

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        with np.errstate(divide="ignore"):  # a probability may be 0
            states = values_of(self.states)
            coefficients = self.coefficients(states | values_of(self.inner.derived(states, resolved)), resolved)
        parameters = np.column_stack([np.arange(len(coefficients)), coefficients])
        return replace(self.inner.encode(series, resolved), parameters=parameters)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        numbers = parameters[:, 0].astype(np.int64)
        found = {name: own._replace(values=own.values[numbers]) for name, own in self.states.items()}
        return found | self.inner.derived(values_of(found), resolved)

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return np.ones(len(parameters))

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.observe(series, resolved)

    def observed(self, series: Dataset) -> np.ndarray:
        return self.inner.observed(series)

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return self.inner.unseen(series, resolved)

    def has_mass(self, values: np.ndarray) -> np.ndarray:
        return self.inner.has_mass(values)

    def symbol_chances(self, states: Arrays, resolved: Arrays, context: Context) -> np.ndarray:
        return self.inner.symbol_chances(states, resolved, context)

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        return self.inner.predictive(states, resolved)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return 0


@inlined
def draw(parameters: Pointer, coefficients: Pointer, coefficient_count: int) -> None:
    copy(parameters + 1, coefficients, coefficient_count)
