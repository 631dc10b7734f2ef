"""Hamilton's switching autoregression: y[t] − μ[s[t]] = Σ φ[i]·(y[t − i] − μ[s[t − i]]) + N(0, σ²).

`deviation_kernels.py` gives the layouts.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.triangular import triangle
from gpuhmm.families import deviation_kernels, scaling
from gpuhmm.families.deviation_kernels import FIRST_LAG, GIVEN, OWN, SHARED
from gpuhmm.families.emission import OF_PHASES, Context, Emission, Encoded, Predictive
from gpuhmm.families.held import shaped
from gpuhmm.families.normal_prior import NORMAL_FIELDS, NormalFamily, normal_signature, prior_table
from gpuhmm.families.regression_kernels import BASE_TWO
from gpuhmm.variables import Arrays, Variable, Variables, by_column

MEAN_REACH = 2  # the default prior's standard deviation, in spreads; with K fixed, no state need be made dear
EARLIER_MEANS = f"{OF_PHASES}earlier_mean"  # [phase, lag]


@dataclass(frozen=True)
class Deviations(Emission):
    family: NormalFamily
    order: int
    mean_sd: float | None
    states: int = 0
    given: Arrays = field(default_factory=dict)

    givable = ("mean", "sd", "coefficient")

    @property
    def lags(self) -> int:
        return self.order

    @property
    def is_given(self) -> bool:
        return len(self.given) == len(self.givable)

    def among(self, states: int) -> Emission:
        return replace(self, states=states)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        sizes = {"mean": {"column": 1}, "sd": {"column": 1}, "coefficient": {"lag": self.order}}
        return replace(self, given={name: shaped(given, name, name == "sd", **sizes[name]).values for name in given})

    def _role(self, name: str) -> int:
        return GIVEN if name in self.given else SHARED if name in (self.family.shared or self.givable[1:]) else OWN

    def parts(self, dataset: Dataset) -> list[Part]:
        order = self.order
        histories = self.states**order
        constants = {"order": order, "states": self.states, "histories": histories}
        constants |= {f"{name}_role": self._role(name) for name in self.givable}
        counts = order + 2, NORMAL_FIELDS, FIRST_LAG + order, order + 4, histories * (order + 2) + triangle(order + 1)
        room = triangle(max(self.states, order) + 2)
        part = Part((deviation_kernels.__name__,), 1, *counts, constants=tuple(constants.items()), room=room)
        return [part._replace(most_missing=1)]  # a row lacks its history, which the sampler fills in

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        self.check_lags(series)
        seen = self.observed(series)
        lags = Context.of(series, self.order).lags[seen, :, 0]
        scales = scaling.beside(self.family.measure(series.values, True), series.values[seen, 0], lags, True)
        return self.family.resolve(scales, None, self.mean_sd or MEAN_REACH * scales.spread[0])

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        [prior], scale = prior_table(resolved)
        features, offsets = self.observe(series, resolved)
        centre = resolved["centre"]
        spread = resolved["spread"]
        start = np.zeros((self.states, FIRST_LAG + self.order))
        start[:, :1] = (self.given.get("mean", centre) - centre) / spread
        start[:, 1:FIRST_LAG] = (spread / self.given.get("sd", spread)) ** 2
        start[:, FIRST_LAG:] = self.given.get("coefficient", 0)
        return Encoded(features, scaling.standardise(series.values, centre, spread), prior, scale, start, offsets.sum())

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        spread = resolved["spread"]
        decoded = by_column(mean=resolved["centre"] + spread * parameters[:, :1], sd=spread / parameters[:, 1:2] ** 0.5)
        return decoded | {
            "coefficient": Variable(("column", "lag"), parameters[:, None, FIRST_LAG:][..., : self.order])
        }

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[:, 1] ** -0.5

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A step whose lags aren't all there, as at the start of a sequence, counts as missing."""
        values = np.hstack([Context.of(series, self.order).lags[..., 0], series.values])
        features = scaling.standardise(values, resolved["centre"], resolved["spread"])
        features[np.isnan(features).any(axis=1)] = np.nan
        return np.pad(features, ((0, 0), (0, 1))), scaling.log_offset(features[:, -1:], resolved["spread"])

    def in_phases(self, states: Arrays, earlier: np.ndarray) -> Arrays:
        return {EARLIER_MEANS: states["mean"][earlier, 0]}

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        sd = states["sd"]
        spread = resolved["spread"]
        level, earlier = ((states[name] - resolved["centre"]) / spread for name in ("mean", EARLIER_MEANS))
        slope = BASE_TWO * spread / sd
        weights = -slope * states["coefficient"][:, 0]
        intercept = -slope * level - (weights * earlier).sum(axis=1, keepdims=True)
        peak = np.log2(spread / sd) - LOG2E * (resolved["resolution"] / sd) ** 2 / 24
        return np.hstack([intercept, level, weights, slope, peak])

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        sd = states["sd"]
        coefficients = states["coefficient"][:, 0]
        constants = states["mean"][:, 0] - np.einsum("sl,sl->s", coefficients, states[EARLIER_MEANS])

        def mean(chosen: np.ndarray, context: Context) -> np.ndarray:
            carried = np.einsum("sl,sl->s", coefficients.take(chosen, axis=0), context.lags[..., 0])
            return (constants.take(chosen) + carried)[:, None]

        return Predictive(
            mean,
            lambda chosen, context, random: mean(chosen, context) + random.normal(0, sd[chosen]),
            lambda chosen, context, values: ndtr((values - mean(chosen, context)) / sd[chosen]),
        )

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return np.hstack([normal_signature(states["mean"], states["sd"], occupancy), states["coefficient"][:, 0]])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        copies = {OWN: states, SHARED: 1, GIVEN: 0}
        return sum(copies[self._role(name)] * size for name, size in zip(self.givable, (1, 1, self.order), strict=True))
