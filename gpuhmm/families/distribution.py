"""A family that is given by its parameters, their priors, a log density and a draw.

`docs/families.md` has an example.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuhmm.backends.metropolis.priors import NORMAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import DATA, PARAMETERS, Expression, evaluate, symbol
from gpuhmm.device.stored_formulas import digest_of, steps_of
from gpuhmm.errors import InputError
from gpuhmm.families.density import PROBE, Density
from gpuhmm.families.emission import Emission
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.tabulated import POINTS, Tabulated
from gpuhmm.priors import INVERSES, Prior

TRIALS = 9  # sets of parameters at which a density is summed
MOST_ERROR = 0.01  # of the log of that sum, whose own error is about a hundredth of this


@dataclass(frozen=True, kw_only=True)
class Distribution(Density):
    """A subclass sets `support` and `parameters`, and defines `log_density` and `draw`.

    `parameters` gives each one's prior, whose form sets its range. Covariates act on the first. `priors` overrides
    those, and a number there fixes a parameter.
    """

    def emission(self, dataset: Dataset) -> Emission:
        return Metropolis(self, self, dataset)

    @property
    def _is_built_in(self) -> bool:
        return type(self).__module__.startswith("gpuhmm.") and not hasattr(self, "stored_definition")

    def describe(self) -> dict[str, Any]:
        """A user's family is described well enough to read its results with none of its code, and to notice an edit."""
        return super().describe() | ({} if self._is_built_in else {"definition": self.definition()})

    def definition(self) -> dict[str, Any]:
        digest = digest_of(steps_of(self._formula()))
        return {"density": digest, "support": self.support, "parameters": self.parameters | self.scaled_priors(PROBE)}

    def densities(self) -> dict[str, Any]:
        if self._is_built_in:
            return {}
        steps = steps_of(self._formula())
        return {digest_of(steps): {"steps": steps, "scales_priors": bool(self.scaled_priors(PROBE))}}

    def _formula(self) -> Expression:
        return self.trace(symbol("y", DATA), {name: symbol(name, PARAMETERS) for name in self.parameters})

    def tabulated(self, points: int = POINTS) -> Tabulated:
        density = self._formula()

        def log_density(values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            symbols = dict(zip(self.parameters, parameters.T[..., None], strict=True))
            return evaluate([density], symbols | {"y": values})[0]

        return Tabulated(log_density, self.support, points)

    def accept(self, dataset: Dataset) -> Dataset:
        if not self._is_built_in:
            self.check_normalised()
        return dataset

    def check_normalised(self) -> None:
        """Check that it sums to 1 at a few usual parameters. Some may miss, as not every combination need be valid."""
        random = np.random.default_rng(0)
        forms = self.parameters | (self.priors or {})
        usual = np.column_stack([_usual_values(name, forms[name], random) for name in self.parameters])
        drawn = self.draw(random, **dict(zip(self.parameters, usual.repeat(POINTS, axis=0).T, strict=True)))
        log_totals = self.tabulated(4 * POINTS).log_totals(usual, np.reshape(drawn, (TRIALS, POINTS)))
        errors = np.nan_to_num(np.abs(log_totals), nan=np.inf)
        if errors[middle := np.argsort(errors)[len(errors) // 2]] > MOST_ERROR:
            pairs = zip(self.parameters, usual[middle], strict=True)
            where = ", ".join(f"{name} = {value:.3g}" for name, value in pairs)
            total = np.exp(min(log_totals[middle], 700))
            raise InputError(
                f"the {self.name} family's density is not normalised: at {where}, its total probability over the "
                f"{self.support} support is {total:.4g}, not 1; log_density needs every term, the constants too, "
                "and must be −inf at values that can't occur"
            )


def _usual_values(name: str, form: Any, random: np.random.Generator) -> np.ndarray:
    """About the middle of a parameter's prior, or at its fixed value."""
    if not isinstance(form, dict):
        return np.full(TRIALS, float(form))
    prior = Prior.of(name, form)
    reach = min(prior.second, 1) if prior.kind == NORMAL else 1
    return INVERSES[prior.link](prior.mode(1) + reach * random.uniform(-1, 1, TRIALS))
