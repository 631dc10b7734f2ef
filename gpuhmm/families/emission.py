"""A family as it applies to some columns of data: what the engine and the answers ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset, ranges
from gpuhmm.data.windows import Windows
from gpuhmm.effects import Effect, Loadings
from gpuhmm.errors import SeriesError
from gpuhmm.variables import Arrays, Variables

OF_PHASES = "phase_"  # starts the names of the variables that only a larger chain's phases have


@dataclass(frozen=True)
class Encoded:
    """One series in the form that the operations take."""

    features: np.ndarray  # [step, feature]
    positions: np.ndarray  # [step, any]: where each step lies, for clustering the first path
    prior: np.ndarray  # the columns' fields, end to end
    shared: np.ndarray  # [column]: the first value of the scale or rate that the states share
    parameters: np.ndarray  # [parameter]: a state's first values; or [state, parameter], where some are given
    log_offset: float  # what the log-likelihood adds to the sum of the operations' densities
    splittable: bool = True  # whether its states may be split and merged
    loadings: Loadings | None = None  # of the members' effects, if it has any


class Context(NamedTuple):
    """What a value depends on beside its state."""

    lags: np.ndarray  # [step, lag, column], the latest first
    covariates: np.ndarray  # [step, covariate]

    def at(self, steps: Any) -> "Context":
        """The context at a slice of the steps, or at their places."""
        return Context(*(own[steps] if isinstance(steps, slice) else _rows(own, steps) for own in self))

    @staticmethod
    def none(steps: int, columns: int) -> "Context":
        return Context(np.zeros((steps, 0, columns)), np.zeros((steps, 0)))

    @staticmethod
    def of(series: Dataset, order: int) -> "Context":
        """Lags from before a sequence's start are NaN."""
        lags = np.empty((len(series.values), order, len(series.columns)))
        steps = ranges(0 * series.lengths, series.lengths)
        for lag in range(order):
            lags[:, lag] = np.where(steps[:, None] > lag, np.roll(series.values, lag + 1, axis=0), np.nan)
        return Context(lags, series.covariate_values)


def _rows(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """NumPy would go through the places even where a row is empty."""
    return values.take(places, axis=0) if values.size else np.empty((len(places), *values.shape[1:]))


class Predictive(NamedTuple):
    """Each takes each step's state and its context, and gives [step, column]. A symbol has no mean.

    `cdf` also takes values, and gives NaN where the family has no distribution function.
    """

    mean: Callable[[np.ndarray, Context], np.ndarray]
    draw: Callable[[np.ndarray, Context, np.random.Generator], np.ndarray]
    cdf: Callable[[np.ndarray, Context, np.ndarray], np.ndarray] = lambda chosen, context, values: np.nan * values


def over_states(
    function: Callable[..., np.ndarray], chances: np.ndarray, context: Context, *values: np.ndarray
) -> np.ndarray:
    """[step, column]: a predictive's `mean` or `cdf`, averaged over states whose probabilities are [step, state]."""
    steps, states = chances.shape
    rows = np.arange(steps).repeat(states)
    each = function(np.tile(np.arange(states), steps), context.at(rows), *(own.take(rows, axis=0) for own in values))
    return np.einsum("ts,tsc->tc", chances, each.reshape(steps, states, each.shape[1]))


class Emission(ABC):
    is_discrete = False  # whether every value has a probability

    @property
    def lags(self) -> int:
        return 0

    @property
    def effects(self) -> list[Effect]:
        """What each member has of its own."""
        return []

    @property
    def has_context(self) -> bool:
        return self.lags > 0 or bool(self.effects)

    @property
    def is_unbounded(self) -> bool:
        """Whether a state that is drawn from the prior may have a mean that is orders of magnitude beyond the data."""
        return self.lags > 0

    @property
    def angles(self) -> list[int]:
        """The columns that hold angles."""
        return []

    @property
    def width(self) -> int:
        """The steps that one state of the chain covers."""
        return 1

    @property
    def givable(self) -> tuple[str, ...]:
        """The names of the parameters that the user may give."""
        return ()

    @property
    def is_given(self) -> bool:
        """Whether it has no parameter left to sample."""
        return False

    def holding(self, given: Arrays, dataset: Dataset) -> "Emission":
        """With some of those parameters held at these values, each of which has an entry for each state."""
        raise NotImplementedError

    def among(self, states: int) -> "Emission":
        """For a model that has just so many states."""
        return self

    def windows(self, series: Dataset) -> Windows:
        return Windows(self.width, series.lengths)

    def view(self, series: Dataset, resolved: Arrays) -> Dataset:
        """The series as the chain has it, with a row for each window. `predictive` is of these values."""
        return series

    @abstractmethod
    def parts(self, dataset: Dataset) -> list[Part]:
        """What the operations run for this data. Refuses values that the family can't take."""

    @abstractmethod
    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        """The series' priors in its own units, with the defaults scaled to its values, and all that `decode` needs.

        `ordered` says whether neighbouring steps are related, as they are not in a mixture.
        """

    @abstractmethod
    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        """The series in the sampler's form. The priors may be from a checkpoint or an earlier fit."""

    @abstractmethod
    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        """States' parameters in the data's units. Both arguments have a row for each state."""

    def derived(self, states: Arrays, resolved: Arrays) -> Variables:
        """The rest of what `decode` gives, from the parameters that can be given."""
        return {}

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        """Each state's least standard deviation, in spreads of its series, where that can collapse."""
        return np.ones(len(parameters))

    # The rest serve a finished fit. `states` is what `decode` gave, and `resolved` is one series' priors.

    @abstractmethod
    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Any series' features and each step's log offset, in the units of the fitted one."""

    def has_mass(self, values: np.ndarray) -> np.ndarray:
        """[step, column]: whether a value has a probability, and not a density."""
        return np.full(values.shape, self.is_discrete)

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        """[step, column]: whether a value is a symbol or a code that the fitted series didn't have."""
        return np.zeros(series.values.shape, bool)

    def observed(self, series: Dataset) -> np.ndarray:
        """Whether each step enters the likelihood."""
        lags = Context.of(series, self.lags).lags
        return ~(np.isnan(series.values).all(axis=1) | np.isnan(lags).any(axis=(1, 2)))

    def check_lags(self, series: Dataset) -> None:
        if not self.observed(series).any():
            raise SeriesError(f"it never has {self.lags + 1} steps in a row with no gap, which an autoregression needs")

    @abstractmethod
    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, coefficient], for the features that `observe` gives."""

    def displaced(self, states: Arrays, effects: Arrays) -> Arrays:
        """The states as members have them whose effects are these, which are [state, column] by name."""
        return states

    def in_phases(self, states: Arrays, earlier: np.ndarray) -> Arrays:
        """What a density that reads earlier states needs of them. `earlier` has their places, as [phase, lag]."""
        return {}

    def symbol_chances(self, states: Arrays, resolved: Arrays, context: Context) -> np.ndarray:
        """[state, symbol of each column]: their probabilities in one context."""
        return states["probability"].reshape(len(states["probability"]), -1)

    @abstractmethod
    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive: ...

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, column]: the standard deviation of a value about its mean."""
        return states["sd"]

    @abstractmethod
    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """[state, any]: where each lies, in units in which one observation has a standard deviation of about 1."""

    @abstractmethod
    def free_parameters(self, resolved: Arrays, states: int) -> float:
        """The number of free parameters that so many states have."""

    def rank(self, signatures: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """What to order states by: the first coordinate in which they differ at least half as much as in any."""
        spreads = np.sqrt(shares @ (signatures - shares @ signatures) ** 2)
        return signatures[:, np.argmax(spreads >= spreads.max() / 2)]


def beside_one_another(parameters: Sequence[np.ndarray]) -> np.ndarray:
    """Join the first values of some parts' parameters. If any has a row for each state, they all get one."""
    rows = max((own.shape[:-1] for own in parameters), default=())
    return np.concatenate([np.broadcast_to(own, (*rows, own.shape[-1])) for own in parameters], axis=-1)
