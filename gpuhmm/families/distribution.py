"""A family that is given by its parameters, their priors, a log density and a draw.

`docs/families.md` has an example.
"""

import hashlib
import traceback
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import DATA, PARAMETERS, Expression, derivative, formula, in_order, symbol
from gpuhmm.errors import InputError, UndefinedError
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import Family
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.metropolis.priors import Prior
from gpuhmm.families.supports import SUPPORTS, Sample

PROBE = Sample(np.array([0.125, 0.25, 0.75]), 0.25, 0.5, 0.125)  # shows whether scaled priors have been edited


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

    def describe(self) -> dict[str, Any]:
        """A user's family is described well enough to read its results with none of its code, and to notice an edit."""
        if type(self).__module__.startswith("gpuhmm.") and type(self).__module__ != __name__:
            return super().describe()
        return super().describe() | {"definition": self.definition()}

    def definition(self) -> dict[str, Any]:
        density = self.trace(symbol("y", DATA), {name: symbol(name, PARAMETERS) for name in self.parameters})
        nodes = {node: place for place, node in enumerate(in_order([density]))}
        steps = [(node.operation, [nodes[part] for part in node.parts] or node.operands) for node in nodes]
        digest = hashlib.sha256(repr(steps).encode()).hexdigest()[:16]
        return {"density": digest, "support": self.support, "parameters": self.parameters | self.scaled_priors(PROBE)}


def user_family(name: str, definition: Any) -> type[Distribution]:
    """The latest class with this definition's density, or else a stand-in for answers that need no density."""
    if not isinstance(definition, dict) or set(definition) != {"density", "support", "parameters"}:
        raise InputError("definition is for stored results; a family of your own is given in Python")
    for kind in reversed(_subclasses(Distribution)):
        if kind.name == name and kind.__module__ != __name__ and _density_of(kind) == definition["density"]:
            return kind

    def refuse(*_: Any, **__: Any) -> Any:
        raise UndefinedError(
            f"this needs the {name} family's code; in Python, define its class as it was, and then load the fit"
        )

    given = {"name": name, "support": definition["support"], "parameters": definition["parameters"]}
    methods = {"log_density": refuse, "draw": refuse, "definition": lambda _: definition, "__module__": __name__}
    return type("Undefined", (Distribution,), given | methods)


def _subclasses(kind: type[Distribution]) -> list[type[Distribution]]:
    return [found for child in kind.__subclasses__() for found in (child, *_subclasses(child))]


def _density_of(kind: type[Distribution]) -> str:
    try:
        return str(kind().definition()["density"])
    except InputError:  # an earlier attempt at it, in a notebook
        return ""
