"""A part that carries the covariates of the moves, and each state's logits. `backends/switching/` does the rest."""

import numpy as np
from scipy.special import softmax

from gpuhmm.backends.metropolis.priors import NORMAL, PRIOR_FIELDS
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.errors import InputError
from gpuhmm.families.assembly import Part
from gpuhmm.families.emission import Arrays, Variable
from gpuhmm.families.metropolis.priors import Prior
from gpuhmm.families.switching import Switching
from gpuhmm.families.terms import MOST_TERMS, regressor_places, standard_units


class Drivers:
    def __init__(self, switching: Switching, dataset: Dataset) -> None:
        self._labels = dataset.covariates.labels if dataset.covariates else []
        self.places, self._switching = regressor_places(self._labels, switching.covariates), switching
        if not 0 < len(self.places) <= MOST_TERMS:
            raise InputError(
                f"the moves have {len(self.places)} covariates, counting each level of text but the first; "
                f"there must be 1 to {MOST_TERMS}"
            )
        self.logit_count = switching.states * (1 + len(self.places))

    def part(self) -> Part:
        count, logits = len(self.places), self.logit_count
        priors = FIRST_FIELD + count * PRIOR_FIELDS
        return Part((__name__,), 0, count, priors, logits, logits, 0, drivers=count, logit_count=logits)

    def prior(self) -> np.ndarray:
        return np.append(
            np.zeros(FIRST_FIELD), Prior("identity", NORMAL, 0, self._switching.slope_sd).row() * len(self.places)
        )

    def resolve(self, series: Dataset) -> dict[str, Variable]:
        """The covariates' centres and units, and NaN for those that don't act on the moves."""
        assert series.covariates
        units = np.full((2, len(self._labels)), np.nan)
        for place in self.places:
            values = series.covariates.values[:, place]
            units[:, place] = (
                np.ravel(standard_units(values[~np.isnan(values), None])) if np.isfinite(values).any() else (0, 1)
            )
        return {
            f"transition_{name}": Variable(("covariate",), row)
            for name, row in zip(("centre", "unit"), units, strict=True)
        }

    def standardised(self, covariates: np.ndarray, resolved: Arrays) -> np.ndarray:
        """[..., covariate] as [..., driver]. One that is missing is at its mean."""
        return np.nan_to_num(
            ((covariates - resolved["transition_centre"]) / resolved["transition_unit"])[..., self.places]
        )

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        """A step has those of the move out of it."""
        assert series.covariates
        return np.roll(self.standardised(series.covariates.values, resolved), -1, axis=0)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> dict[str, Variable]:
        logits = parameters.reshape(len(parameters), self._switching.states, 1 + len(self.places))
        slopes = np.full((*logits.shape[:2], len(self._labels)), np.nan)
        slopes[..., self.places] = logits[..., 1:]
        return {
            "log_transition": Variable(("next_state",), logits[..., 0]),
            "transition_slope": Variable(("next_state", "covariate"), slopes / resolved["transition_unit"][:, None]),
        }

    def logits(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, next state, 1 + driver], for the standardised covariates."""
        slopes = (states["transition_slope"] * resolved["transition_unit"])[..., self.places]
        return np.dstack([states["log_transition"], slopes])

    def moves(self, states: Arrays, resolved: Arrays, covariates: np.ndarray) -> np.ndarray:
        """[row, state, next state], at each row of the covariates."""
        rows = np.column_stack([np.ones(len(covariates)), self.standardised(covariates, resolved)])
        return softmax(np.einsum("jkc,rc->rjk", np.maximum(self.logits(states, resolved), -1e300), rows), axis=2)


@inlined
def draw(parameters: Pointer, coefficients: Pointer, parameter_count: int) -> None:
    for index in range(parameter_count):
        coefficients[index] = LOG2E * parameters[index]
