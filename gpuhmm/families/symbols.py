"""What the emissions of symbols share."""

from collections.abc import Callable

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.families.emission import Context, Emission, Predictive
from gpuhmm.variables import Arrays


class Symbols(Emission):
    is_discrete = True

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return ~(np.isnan(series.values) | np.isin(series.values, np.flatnonzero(resolved["possible"] > 0)))

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return np.full((len(states["probability"]), 1), np.nan)


def of_symbols(sums: Callable[[np.ndarray, Context], np.ndarray]) -> Predictive:
    """From the running sums of their probabilities, as [step, symbol]. Where those are NaN, so is the draw."""

    def draw(chosen: np.ndarray, context: Context, random: np.random.Generator) -> np.ndarray:
        own = sums(chosen, context)
        return (own[:, :-1] <= random.random((len(chosen), 1))).sum(axis=1, keepdims=True) + 0 * own[:, :1]

    return Predictive(lambda chosen, _: np.full((len(chosen), 1), np.nan), draw)
