"""What defines a family by its density: the support, the parameters with their priors, and a log density."""

import traceback
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import Expression, derivative, formula
from gpuhmm.errors import InputError
from gpuhmm.families.family import Family
from gpuhmm.families.supports import SUPPORTS, Sample
from gpuhmm.priors import LINKS, Prior

PROBE = Sample(np.array([0.125, 0.25, 0.75]), 0.25, 0.5, 0.125)  # shows the forms of scaled priors, and any edit


@dataclass(frozen=True, kw_only=True)
class Density(Family):
    """The part of a `Distribution` that its emission works from."""

    support: ClassVar[str] = "real"
    parameters: ClassVar[dict[str, Any]] = {}
    log_density: ClassVar[Any]  # (y, **parameters), in NumPy's functions
    draw: ClassVar[Any]  # (random, **parameters), which are arrays
    moments: ClassVar[Any] = None  # (**parameters): a dict of any more figures to report, such as "mean" and "sd"
    cdf: ClassVar[Any] = None  # (y, **parameters); without it, residuals are ranks among draws

    priors: dict[str, Any] | None = None
    zero_inflated: bool | None = None
    resolution: float | None = None
    one_inflated: bool | None = None

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.choice("support", self.support, SUPPORTS)
        if missing := [name for name in ("parameters", "log_density", "draw") if not getattr(self, name, None)]:
            raise InputError(f"the {self.name} family must define {' and '.join(missing)}")
        inflated = self.zero_inflated is not None and fields.switch("zero_inflated", self.zero_inflated)
        if inflated and self.support != "counts":
            raise InputError("zero_inflated is for counts; positive values and proportions always have a mass at 0")
        if (
            self.one_inflated is not None
            and fields.switch("one_inflated", self.one_inflated)
            and self.support != "unit"
        ):
            raise InputError("one_inflated is for proportions")
        if self.resolution is not None:
            fields.number("resolution", self.resolution, 0)
        if not isinstance(self.priors or {}, dict):
            raise InputError(f"priors must be a table with a key for each parameter, not {self.priors!r}")
        links = self.links
        for name, given in (self.priors or {}).items():
            Prior.check(name, given, links[fields.choice("a key of priors", name, links)])

    def for_data(self, dataset: Dataset) -> Self:
        has_ones = self.support == "unit" and self.one_inflated is None and (dataset.values == 1).any()
        return replace(self, one_inflated=True) if has_ones else self

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        """Default priors that suit one series. Each must have the range of that in `parameters`."""
        return {}

    def priors_for(self, sample: Sample) -> dict[str, Prior]:
        """Each parameter's default prior. Only their numbers are stored, so their forms can't depend on the data."""
        forms, usual = (self.parameters | self.scaled_priors(own) for own in (sample, PROBE))
        for name in (name for name in forms if set(forms[name]) != set(usual[name])):
            raise InputError(f"the {self.name} family's scaled_priors must always give {name} the same form of prior")
        return {name: Prior.of(name, forms.get(name, {"beta": [1, 1]})) for name in self.links}

    def given_priors(self) -> dict[str, Prior | float]:
        """The user's priors, and fixed values on their links' scales."""
        return {
            name: Prior.of(name, given) if isinstance(given, dict) else float(LINKS[self.links[name]](given))
            for name, given in (self.priors or {}).items()
        }

    def rounding_term(self, density: Expression, y: Expression, **parameters: Expression) -> Any:
        """What the log density gains on average over a rounding error of unit variance, if that is a loss."""
        return 0.5 * np.minimum(derivative(derivative(density, y), y), 0)

    @property
    def takes_exposure(self) -> bool:
        return self.support == "counts" and next(iter(self.links.values())) == "log"

    @property
    def links(self) -> dict[str, str]:
        zeros = {"zero_mass": "logit"} if self.zero_inflated or SUPPORTS[self.support].has_zero_mass else {}
        ones = {"one_mass": "logit"} if self.one_inflated else {}
        return {name: Prior.of(name, form).link for name, form in self.parameters.items()} | zeros | ones

    @property
    def parameter_names(self) -> list[str]:
        return list(self.links)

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
