"""Numbers that are only labels: a few whole numbers, or columns of which just one is 1. Only `auto` makes this."""

from dataclasses import dataclass

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.families import categorical
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.variables import Arrays, Variable, Variables, by_column

MOST_CODES = 15


@dataclass(frozen=True)
class Codes(Emission):
    """Each different row of a series is a symbol of the categorical family."""

    is_discrete = True

    def parts(self, dataset: Dataset) -> list[Part]:
        size = MOST_CODES + 1
        return [Part((categorical.__name__,), len(dataset.columns), 1, FIRST_FIELD + 1, size, size, size, counted=True)]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        rows = np.unique(series.values[self.observed(series)], axis=0)
        codes = np.pad(rows, ((0, MOST_CODES - len(rows)), (0, 0)), constant_values=np.nan)
        return {"code_value": Variable(("code", "column"), codes)}

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        features = self.observe(series, resolved)[0]
        prior = np.array([categorical.Categorical.concentration, 0, 0, np.isfinite(resolved["code_value"][:, 0]).sum()])
        return Encoded(features, features, prior, np.zeros(len(series.columns)), np.zeros(MOST_CODES + 1), 0.0)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        chances = np.exp(parameters[:, 1:])
        codes = np.nan_to_num(resolved["code_value"])
        mean = np.einsum("sk,skc->sc", chances, codes)
        sd = np.sqrt(np.einsum("sk,skc->sc", chances, (codes - mean[:, None]) ** 2))
        return by_column(mean=mean, sd=sd) | {"code_probability": Variable(("code",), chances)}

    def observed(self, series: Dataset) -> np.ndarray:
        return ~np.isnan(series.values).any(axis=1)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        features = np.full((len(series.values), 1), np.nan)
        for place, code in enumerate(resolved["code_value"], 1):
            features[(series.values == code).all(axis=1)] = place
        return features, np.zeros(len(features))

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        unknown = np.isnan(self.observe(series, resolved)[0]) & self.observed(series)[:, None]
        return unknown.repeat(len(series.columns), axis=1)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return np.pad(np.log2(states["code_probability"]), ((0, 0), (1, 0)))

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        sums = np.cumsum(states["code_probability"], axis=1)

        def draw(chosen: np.ndarray, _: Context, random: np.random.Generator) -> np.ndarray:
            levels = sums[chosen, -1:] * random.random((len(chosen), 1))
            return resolved["code_value"][(sums[chosen] < levels).sum(axis=1)]

        return Predictive(lambda chosen, _: states["mean"][chosen], draw)

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(states["code_probability"])

    def rank(self, signatures: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return signatures**2 @ np.arange(signatures.shape[1])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * float(np.isfinite(resolved["code_value"][:, 0]).sum() - 1)
