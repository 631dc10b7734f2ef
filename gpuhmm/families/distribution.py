"""A family that is given by its parameters, their priors, a log density and a draw.

`docs/families.md` has an example.
"""

import traceback
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.metropolis.priors import NORMAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import DATA, PARAMETERS, Expression, derivative, evaluate, formula, symbol
from gpuhmm.device.stored_formulas import digest_of, steps_of
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import Family
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.metropolis.priors import INVERSES, Prior
from gpuhmm.families.supports import SUPPORTS, Sample
from gpuhmm.families.tabulated import POINTS, Tabulated

PROBE = Sample(np.array([0.125, 0.25, 0.75]), 0.25, 0.5, 0.125)  # shows whether scaled priors have been edited
TRIALS = 9  # sets of parameters at which a density is summed
MOST_ERROR = 0.01  # of the log of that sum, whose own error is about a hundredth of this


@dataclass(frozen=True, kw_only=True)
class Distribution(Family):
    """A subclass sets `support` and `parameters`, and defines `log_density` and `draw`.

    `parameters` gives each one's prior, whose form sets its range. Covariates act on the first. `priors` overrides
    those, and a number there fixes a parameter.
    """

    support: ClassVar[str] = "real"
    parameters: ClassVar[dict[str, Any]] = {}
    log_density: ClassVar[Any]  # (y, **parameters), in NumPy's functions
    draw: ClassVar[Any]  # (random, **parameters), which are arrays
    moments: ClassVar[Any] = None  # (**parameters): a dict of any more figures to report, such as "mean" and "sd"
    cdf: ClassVar[Any] = None  # (y, **parameters); without it, residuals are ranks among draws

    priors: dict[str, Any] | None = None
    zero_inflated: bool | None = None
    resolution: float | None = None

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.choice("support", self.support, SUPPORTS)
        if missing := [name for name in ("parameters", "log_density", "draw") if not getattr(self, name, None)]:
            raise InputError(f"the {self.name} family must define {' and '.join(missing)}")
        if (
            self.zero_inflated is not None
            and fields.switch("zero_inflated", self.zero_inflated)
            and self.support != "counts"
        ):
            raise InputError("zero_inflated is for counts; positive values and proportions always have a mass at 0")
        if self.resolution is not None:
            fields.number("resolution", self.resolution, 0)
        if not isinstance(self.priors or {}, dict):
            raise InputError(f"priors must be a table with a key for each parameter, not {self.priors!r}")
        links = self.links
        for name, given in (self.priors or {}).items():
            Prior.check(name, given, links[fields.choice("a key of priors", name, links)])

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        """Default priors that suit one series. Each must have the range of that in `parameters`."""
        return {}

    def rounding_term(self, density: Expression, y: Expression, **parameters: Expression) -> Any:
        """What the log density gains on average over a rounding error of unit variance, if that is a loss."""
        return 0.5 * np.minimum(derivative(derivative(density, y), y), 0)

    @property
    def takes_exposure(self) -> bool:
        return self.support == "counts" and next(iter(self.links.values())) == "log"

    @property
    def links(self) -> dict[str, str]:
        zeros = {"zero_mass": "logit"} if self.zero_inflated or SUPPORTS[self.support].has_zero_mass else {}
        return {name: Prior.of(name, form).link for name, form in self.parameters.items()} | zeros

    @property
    def parameter_names(self) -> list[str]:
        return list(self.links)

    def emission(self, dataset: Dataset) -> Emission:
        return Metropolis(self, self, dataset)

    def trace(self, y: Expression, parameters: dict[str, Expression]) -> Expression:
        """The log density as a formula."""
        try:
            return formula(self.log_density(y, **parameters))
        except InputError:
            raise
        except Exception as error:  # the user's code may raise anything
            code = getattr(self.log_density, "__code__", None)
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if code and frame.filename == code.co_filename]
            place = f" at line {own[-1].lineno} of {own[-1].filename}, `{own[-1].line}`" if own else ""
            raise InputError(f"the {self.name} family's log_density can't be compiled{place}: {error}") from None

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
        """At a few usual values of the parameters. Some may miss, as a density need not hold for every combination."""
        random = np.random.default_rng(0)
        forms = self.parameters | (self.priors or {})
        usual = np.column_stack([_usual_values(name, forms[name], random) for name in self.parameters])
        drawn = self.draw(random, **dict(zip(self.parameters, usual.repeat(POINTS, axis=0).T, strict=True)))
        log_totals = self.tabulated(4 * POINTS).log_totals(usual, np.reshape(drawn, (TRIALS, POINTS)))
        errors = np.nan_to_num(np.abs(log_totals), nan=np.inf)
        if errors[middle := np.argsort(errors)[len(errors) // 2]] > MOST_ERROR:
            where = ", ".join(
                f"{name} = {value:.3g}" for name, value in zip(self.parameters, usual[middle], strict=True)
            )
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
