"""Binomial emissions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, logit

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError
from gpuhmm.families.distribution import Distribution
from gpuhmm.families.emission import Context, Emission
from gpuhmm.families.family import Family, check_column
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.variables import Arrays, Variables, by_column


@dataclass(frozen=True, kw_only=True)
class Binomial(Family):
    """Successes out of the column `trials`. A state's `chance` of one is Beta(1, 1), unless `priors` has another."""

    name = "binomial"

    trials: str | None = None
    priors: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_column("trials", self.trials)
        _Density(priors=self.priors)  # which checks them

    @property
    def known_column(self) -> str | None:
        return self.trials

    @property
    def parameter_names(self) -> list[str]:
        return list(_Density.parameters)

    def emission(self, dataset: Dataset) -> Emission:
        if not self.trials:
            raise InputError("the binomial family needs `trials`, the column that has each step's number of them")
        return _Successes(_Density(priors=self.priors), self, dataset)


class _Density(Distribution):
    name = "binomial"
    support = "counts"
    parameters = {"chance": {"beta": [1, 1]}}

    def log_density(self, y: Any, chance: Any, known: Any) -> Any:
        ways = gammaln(known + 1) - gammaln(y + 1) - gammaln(known - y + 1)
        return ways + y * np.log(chance) + (known - y) * np.log1p(-chance)

    def draw(self, random: np.random.Generator, chance: Any, known: Any) -> Any:
        return random.binomial(known.astype(np.int64), chance)

    def cdf(self, y: Any, chance: Any, known: Any) -> Any:
        return binomial_cdf(y, chance, known)


def binomial_cdf(y: np.ndarray, chance: np.ndarray, trials: np.ndarray) -> np.ndarray:
    whole = np.floor(y)
    return np.select([y < 0, y >= trials], [0, 1], betainc(trials - whole, whole + 1, 1 - chance))


class _Successes(Metropolis):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.support = self.support._replace(scale=logit, pace=lambda y: 1.0)  # it is given shares, and not counts

    def parts(self, dataset: Dataset) -> list[Part]:
        parts = super().parts(dataset)
        trials = self.terms.known(Context.of(dataset, 0))
        for row in np.flatnonzero((dataset.values[:, 0] > trials) | (trials % 1 > 0))[:1]:
            raise InputError(
                f"{dataset.locate(row)}: {dataset.values[row, 0]:g} can't be out of {trials[row]:g} trials"
            )
        return parts

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        trials = self.terms.known(Context.of(series, 0))[self.observed(series)]
        return super().resolve(series, ordered) | by_column(trials=np.array([trials.sum() / max(len(trials), 1)]))

    def _rates(self, values: np.ndarray, context: Context) -> np.ndarray:
        return (values + 0.5) / (self.terms.known(context) + 1)

    def _step_moments(self, parameters: Arrays) -> Arrays:
        return {"mean": parameters["known"] * parameters["chance"]}

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """Those of a step with the usual number of trials."""
        return np.sqrt(resolved["trials"] * states["chance"] * (1 - states["chance"]))
