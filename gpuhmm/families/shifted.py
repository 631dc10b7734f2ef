"""An emission for the values less a baseline: their sequence's offset, or the value before."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.families.emission import Context, Encoded, Predictive
from gpuhmm.families.wrapping import Wrapping
from gpuhmm.variables import Arrays, Variables


@dataclass(frozen=True)
class Shifted(Wrapping):
    @abstractmethod
    def baseline(self, context: Context) -> np.ndarray:
        """[step, column]."""

    @abstractmethod
    def inner_lags(self, context: Context) -> np.ndarray: ...

    @property
    def has_context(self) -> bool:
        return True

    def _less(self, series: Dataset) -> Dataset:
        return replace(series, values=series.values - self.baseline(Context.of(series, self.lags)))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        return self.inner.resolve(self._less(series), ordered)

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        return self.inner.encode(self._less(series), resolved)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.observe(self._less(series), resolved)

    def observed(self, series: Dataset) -> np.ndarray:
        return self.inner.observed(self._less(series))

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        mean, draw, cdf = self.inner.predictive(states, resolved)

        def less(context: Context) -> Context:
            return context._replace(lags=self.inner_lags(context))

        return Predictive(
            lambda chosen, context: mean(chosen, less(context)) + self.baseline(context),
            lambda chosen, context, random: draw(chosen, less(context), random) + self.baseline(context),
            lambda chosen, context, values: cdf(chosen, less(context), values - self.baseline(context)),
        )


@dataclass(frozen=True)
class WithOffsets(Shifted):
    places: list[int]  # of the columns' offsets, among the covariates

    def baseline(self, context: Context) -> np.ndarray:
        return context.covariates[:, self.places]

    def inner_lags(self, context: Context) -> np.ndarray:
        return context.lags - self.baseline(context)[:, None]


class Differenced(Shifted):
    @property
    def lags(self) -> int:
        return self.inner.lags + 1

    def baseline(self, context: Context) -> np.ndarray:
        return context.lags[:, 0]

    def inner_lags(self, context: Context) -> np.ndarray:
        return -np.diff(context.lags, axis=1)
