"""Priors on single parameters, which are sampled on the real line: through a log, a logit, or as they are."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gpuhmm import fields
from gpuhmm.backends.metropolis.priors import BETA, CIRCLE, GAMMA, NORMAL
from gpuhmm.errors import InputError

LEAST_SHAPE = 0.05  # of a gamma prior; a vaguer one has mass at values that a double can't hold
# Each form's numbers, the link of a parameter that has it, and its kind.
FORMS = {
    "normal": (("mean", "sd"), "identity", NORMAL),
    "lognormal": (("log mean", "log sd"), "log", NORMAL),
    "gamma": (("shape", "rate"), "log", GAMMA),
    "inverse_gamma": (("shape", "scale"), "log", GAMMA),
    "beta": (("a", "b"), "logit", BETA),
    "uniform_angle": ((), "angle", CIRCLE),
}
LINKS: dict[str, Any] = {"identity": np.positive, "log": np.log, "logit": special.logit, "angle": np.positive}
INVERSES: dict[str, Any] = {"identity": np.positive, "log": np.exp, "logit": special.expit, "angle": np.positive}
RANGES = {"log": (fields.LEAST_POSITIVE, fields.MOST), "logit": (fields.LEAST_POSITIVE, 1 - 1e-15)}


class Prior(NamedTuple):
    """On u, a parameter on its link's scale. Under GAMMA, exp(power·u) is gamma, and a rate of 0 is the shared one."""

    link: str
    kind: int
    first: float = 0.0
    second: float = 0.0
    power: float = 1.0

    @staticmethod
    def of(name: str, form: Any) -> "Prior":
        """From a table such as {"gamma": [2, 1]}."""
        key, given = next(iter(form.items())) if isinstance(form, dict) and len(form) == 1 else (None, None)
        if key not in FORMS or not isinstance(given, list | tuple) or len(given) != len(FORMS[key][0]):
            usages = ", ".join(f"{{ {key} = [{', '.join(parts)}] }}" for key, (parts, _, _) in FORMS.items())
            raise InputError(f"the prior on {name} must be one of {usages}, not {form!r}")
        parts, link, kind = FORMS[key]
        least = {NORMAL: (-fields.MOST, fields.LEAST_POSITIVE), GAMMA: (LEAST_SHAPE, fields.LEAST_POSITIVE)}
        limits = zip(parts, given, least.get(kind, (fields.LEAST_POSITIVE,) * 2), strict=False)
        numbers = [fields.number(f"{name}'s {part}", value, low) for part, value, low in limits]
        return Prior(link, kind, *numbers)._replace(power=-1.0 if key == "inverse_gamma" else 1.0)

    @staticmethod
    def check(name: str, given: Any, link: str) -> None:
        """That it is a prior, or a fixed value, for a parameter with this link."""
        if not isinstance(given, dict):
            fields.number(name, given, *RANGES.get(link, (-fields.MOST, fields.MOST)))
        elif Prior.of(name, given).link != link:
            forms = " or ".join(key for key, (_, other, _) in FORMS.items() if other == link)
            raise InputError(f"the prior on {name} must be {forms}, to suit its range")

    def shifted(self, change: float) -> "Prior":
        """That of u + change, for a log link."""
        if self.kind == GAMMA:
            return self._replace(second=self.second * math.exp(-self.power * change))
        return self._replace(first=self.first + change)

    def row(self) -> list[float]:
        """Its fields. Newton's steps are kept short where the link isn't linear."""
        first, second = self.first, self.second
        if self.kind == NORMAL:
            constant = -math.log(second * math.sqrt(2 * math.pi))
        elif self.kind == GAMMA:
            constant = math.log(abs(self.power)) - math.lgamma(first)
        else:
            constant = -special.betaln(first, second) if self.kind == BETA else -math.log(2 * math.pi)
        return [self.kind, first, second, self.power, constant, 1e300 if self.link == "identity" else 1.0]

    def mode(self, shared: float) -> float:
        if self.kind in (GAMMA, BETA):
            return math.log(self.first / (self.second or shared)) / self.power
        return self.first
