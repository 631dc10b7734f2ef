"""Plain rows: each row of the transition matrix is Dirichlet, with extra weight on staying."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import fields
from gpuhmm.priors import LEAST_SHAPE
from gpuhmm.transitions.given import Given
from gpuhmm.transitions.kind import Keys, Kind

ALPHA = {"gamma": [1, 1]}  # the default priors; docs/models.md has the reasons
STICKINESS = {"gamma": [1, 0.02]}
CONCENTRATIONS = ("alpha", "gamma", "stickiness")


class DirichletRows(Kind):
    def __init__(self, keys: Keys, given: Given) -> None:
        self.concentrations = {name: concentration(name, keys[name]) for name in CONCENTRATIONS if name in keys}
        if given.matrix is not None:
            self.concentrations["alpha"] = Concentration(1.0)
        if given.matrix is not None or keys.get("durations"):  # the data then has no bearing on it
            self.concentrations["stickiness"] = Concentration(0.0)

    def settings(self) -> dict[str, Any]:
        return {f"{name}_prior": own.prior for name, own in self.concentrations.items()}


class Concentration(NamedTuple):
    """Its first value, and its prior, which is all zeros if it is fixed."""

    start: float
    prior: tuple[float, float, float, float] = (0, 0, 0, 0)  # a `layout.HYPERPRIOR`

    @property
    def learned(self) -> bool:
        return self.prior[0] > 0

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """The prior density of the logs of these values, up to a constant."""
        power, rate, tail, knee = self.prior
        return power * np.log(values) - rate * values - tail * np.log1p(knee * values)


def concentration(name: str, value: Any) -> Concentration:
    if not isinstance(value, Mapping):
        return Concentration(fields.number(name, value, 0 if name == "stickiness" else fields.LEAST_POSITIVE, 1e12))
    form, (first, second) = fields.form(name, value, {"gamma": ("shape", "rate"), "f": ("d1", "d2")})
    if form == "gamma":
        shape = fields.number(f"{name}'s shape", first, LEAST_SHAPE)
        return Concentration(fields.number(f"{name}'s prior mean", shape / second, 1e-12, 1e12), (shape, second, 0, 0))
    fields.number(f"{name}'s degrees of freedom", min(first, second), 2 * LEAST_SHAPE)
    return Concentration(1.0, (first / 2, 0, (first + second) / 2, first / second))
