"""What the engine asks of an emission family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import Dataset, ranges
from gpuhmm.errors import InputError
from gpuhmm.families.assembly import Part, assemble

LEAST_SHAPE = 0.05  # of a gamma prior; a vaguer one has mass at values that a double can't hold
PerColumn = float | list[float] | None  # None is scaled to each series' data
Arrays = dict[str, np.ndarray]
Noise = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]  # values, from their means and states


class SeriesError(Exception):
    """One series can't be fitted. The others go on."""


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray


@dataclass(frozen=True)
class Encoded:
    """One series in the form that the operations take."""

    features: np.ndarray  # [step, feature]
    positions: np.ndarray  # [step, any]: where each step lies, for clustering the first path
    prior: np.ndarray  # [column, prior field]
    shared: np.ndarray  # [column]: the first value of what the states share
    parameters: np.ndarray  # [parameter]: a state's first values
    log_offset: float  # what the log-likelihood adds to the sum of the operations' densities
    resolved: dict[str, Variable]  # the priors in the data's units, and all that `decode` needs
    collapsible: bool = True  # whether `log_marginal` gives this series' marginal likelihood


class Family(ABC):
    name: ClassVar[str]
    symbolic: ClassVar[bool] = False
    first_defaults = False  # whether priors that are left out are those of the first release

    def under(self, sampler_version: int) -> "Family":
        """With that version's default priors, to finish a job that it began."""
        family = copy(self)
        object.__setattr__(family, "first_defaults", sampler_version == 1)
        return family

    @property
    def listed_symbols(self) -> list[str]:
        return []

    def accept(self, dataset: Dataset) -> Dataset:
        """The dataset as a fit holds it."""
        return dataset

    def specialise(self, dataset: Dataset) -> Specialisation:
        """The code and the sizes that the operations are compiled for."""
        return assemble(*self.parts(dataset))

    @abstractmethod
    def parts(self, dataset: Dataset) -> list[Part]:
        """What the operations run for this data. Refuses data that the family can't take."""

    @abstractmethod
    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        """`ordered` says whether neighbouring steps are related, as they are not in a mixture."""

    @abstractmethod
    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        """States' parameters in the data's units. Both arguments have a row for each state."""

    # The rest serve a finished fit. `states` is what `decode` gave, and `resolved` is one series' priors.

    @abstractmethod
    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, float]:
        """Any series' features and log offset, in the units of the fitted one."""

    @abstractmethod
    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, coefficient], for the features that `observe` gives."""

    @abstractmethod
    def signature(self, states: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """[state, any]: where each lies, in units in which one observation has a standard deviation of about 1."""

    @abstractmethod
    def free_parameters(self, resolved: Arrays) -> float:
        """Of one state."""

    @abstractmethod
    def level_terms(self, states: Arrays) -> np.ndarray:
        """[state, column, term]: a value's mean is their product with the `regressors`."""

    def noise(self, states: Arrays, resolved: Arrays) -> Noise:
        return lambda means, chosen, random: means

    @property
    def lags(self) -> int:
        return 0

    def regressors(self, series: Dataset) -> np.ndarray:
        """[step, term]: 1, and then each lag's values."""
        return np.column_stack([np.ones(len(series.values)), lagged(series.values, series.lengths, self.lags)])

    def rank(self, signatures: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """What to order states by: the first coordinate in which they differ at least half as much as in any."""
        spreads = np.sqrt(shares @ (signatures - shares @ signatures) ** 2)
        return signatures[:, np.argmax(spreads >= spreads.max() / 2)]


def lagged(values: np.ndarray, lengths: np.ndarray, order: int) -> np.ndarray:
    """Each step's last `order` rows, the latest first; all NaN unless all are there."""
    lags = np.hstack([values[:, :0], *(np.roll(values, lag, axis=0) for lag in range(1, order + 1))])
    if order:
        lags[np.isnan(lags).any(axis=1) | (ranges(0 * lengths, lengths) < order)] = np.nan
    return lags


def require_one_column(family: Family, dataset: Dataset) -> None:
    if len(dataset.columns) > 1:
        raise InputError(f"the {family.name} family takes one value column, not {len(dataset.columns)}")


def check_per_column(name: str, value: Any, least: float = fields.LEAST_POSITIVE) -> None:
    for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
        fields.number(name, item, least)


def per_column(name: str, value: Any, default: Any, columns: int) -> np.ndarray:
    if isinstance(value, list | tuple) and len(value) != columns:
        raise InputError(f"{name} has {len(value)} numbers, but the data has {columns} value columns")
    return np.zeros(columns) + (default if value is None else value)


def check_shared(name: str, value: Any) -> None:
    if isinstance(value, Mapping):
        fields.number(f"{name}'s shape", fields.form(name, value, {"gamma": ("shape", "rate")})[1][0], LEAST_SHAPE)
    else:
        check_per_column(name, value)


def shared_prior(name: str, value: Any, default: Any, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A shared scale or rate's first value, and its gamma prior's shape and rate: zeros where it is fixed."""
    if isinstance(value, Mapping):
        shape, rate = (np.full(columns, float(part)) for part in value["gamma"])
        return shape / rate, shape, rate
    return per_column(name, value, default, columns), np.zeros(columns), np.zeros(columns)


def by_column(**values: np.ndarray) -> dict[str, Variable]:
    return {name: Variable(("column",), value) for name, value in values.items()}
