"""Covariates on the transitions: each row of the matrix is a multinomial logit.

This part only carries the covariates and each state's logits. `backends/transitions/` samples them.
"""

import numpy as np
from scipy.special import softmax

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.backends.layout import MOST_DRIVEN
from gpuhmm.backends.metropolis.priors import NORMAL, PRIOR_FIELDS
from gpuhmm.backends.ops import Op
from gpuhmm.data.covariates import MOST_TERMS, regressor_places, standard_units
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import is_named
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.errors import InputError
from gpuhmm.priors import Prior
from gpuhmm.transitions.given import STATIONARY
from gpuhmm.transitions.kind import Encoding, Keys, Kind
from gpuhmm.variables import Arrays, Variable, Variables

SLOPE_SD = 2.5  # the default prior's, of the log odds for a standard deviation of the covariate


class Covariates(Kind):
    def __init__(self, keys: Keys) -> None:
        given = keys.get("transition_covariate")
        self.columns = () if given is None else fields.names("transition_covariate", given)
        self.keeps_states = bool(self.columns)
        self.states = keys.get("states", 0)
        slope_sd = keys.get("transition_slope_sd")
        self.slope_sd = SLOPE_SD if slope_sd is None else fields.positive("transition_slope_sd", slope_sd, 100)
        if self.columns and keys["initial"] == STATIONARY:
            raise InputError("transitions that depend on covariates have no stationary distribution to start from")
        if self.columns and not 1 < self.states <= MOST_DRIVEN:
            raise InputError(f"with transition covariates, states must be 2 to {MOST_DRIVEN}, not {self.states}")

    def drives(self, covariate: str) -> bool:
        return bool(covariate) and is_named(covariate, self.columns)

    def operations(self) -> tuple[Op, ...]:
        """A Metropolis update takes two turns: one proposes, and the next decides."""
        return (Op.EXPAND_SLOPES, Op.UPDATE_SLOPES) * 2 if self.columns else ()

    def encoding(self, dataset: Dataset) -> "SlopeEncoding | None":
        return SlopeEncoding(self, dataset) if self.columns else None


class SlopeEncoding(Encoding):
    variables = ("log_transition", "transition_slope")

    def __init__(self, kind: Covariates, dataset: Dataset) -> None:
        self._kind = kind
        self._covariate_count = len(dataset.covariate_labels)
        self.places = regressor_places(dataset.covariate_labels, kind.columns)  # among all the data's covariates
        if not 0 < len(self.places) <= MOST_TERMS:
            raise InputError(
                f"the transitions have {len(self.places)} covariates, counting each level of text but the first; "
                f"there must be 1 to {MOST_TERMS}"
            )

    def part(self, dataset: Dataset) -> Part:
        count = len(self.places)
        logits = self._kind.states * (1 + count)
        priors = FIRST_FIELD + count * PRIOR_FIELDS
        return Part((__name__,), 0, count, priors, logits, logits, 0, slope_count=count, logit_count=logits)

    def prior(self) -> np.ndarray:
        slope = Prior("identity", NORMAL, 0, self._kind.slope_sd)
        return np.append(np.zeros(FIRST_FIELD), slope.row() * len(self.places))

    def resolve(self, series: Dataset) -> Variables:
        """The covariates' centres and units, with NaN for those that don't act on the transitions."""
        centres, units = np.full((2, self._covariate_count), np.nan)
        for place in self.places:
            values = series.covariate_values[:, place]
            seen = values[~np.isnan(values), None]
            centres[place], units[place] = np.ravel(standard_units(seen)) if len(seen) else (0, 1)
        return {
            "transition_centre": Variable(("covariate",), centres),
            "transition_unit": Variable(("covariate",), units),
        }

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        """Each step has the covariates of the transition out of it, which are those of the next row."""
        return np.roll(self._standardised(series.covariate_values, resolved), -1, axis=0)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        logits = parameters.reshape(len(parameters), self._kind.states, 1 + len(self.places))
        slopes = np.full((*logits.shape[:2], self._covariate_count), np.nan)
        slopes[..., self.places] = logits[..., 1:]
        return {
            "log_transition": Variable(("next_state",), logits[..., 0]),
            "transition_slope": Variable(("next_state", "covariate"), slopes / resolved["transition_unit"][:, None]),
        }

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return LOG2E * self.logits(states, resolved).reshape(len(states["log_transition"]), -1)

    def matrices(self, states: Arrays, resolved: Arrays, covariates: np.ndarray) -> np.ndarray:
        """[row, state, next state]: the transition probabilities at each row of the covariates."""
        rows = np.column_stack([np.ones(len(covariates)), self._standardised(covariates, resolved)])
        return softmax(np.einsum("jkc,rc->rjk", np.maximum(self.logits(states, resolved), -1e300), rows), axis=2)

    def _standardised(self, covariates: np.ndarray, resolved: Arrays) -> np.ndarray:
        """Those that act on the transitions. A missing one is taken to be at its mean."""
        standard = (covariates - resolved["transition_centre"]) / resolved["transition_unit"]
        return np.nan_to_num(standard[..., self.places])

    def logits(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, next state, the intercept and then each slope], for the standardised covariates."""
        slopes = (states["transition_slope"] * resolved["transition_unit"])[..., self.places]
        return np.dstack([states["log_transition"], slopes])


@inlined
def draw(parameters: Pointer, coefficients: Pointer, parameter_count: int) -> None:
    for index in range(parameter_count):
        coefficients[index] = LOG2E * parameters[index]
