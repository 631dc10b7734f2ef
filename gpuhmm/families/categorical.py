"""Categorical emissions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.data.cells import MAX_SYMBOLS, symbol_text
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.intrinsics.pointers import count_one, lookup
from gpuhmm.device.special import log_sum
from gpuhmm.device.variates import draw_log_gamma
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.emission import Emission, Encoded, Predictive
from gpuhmm.families.family import Family
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.logit import Logit
from gpuhmm.families.symbols import Symbols, of_symbols
from gpuhmm.variables import Arrays, Variable, Variables, summing_to_one

SYMBOLS = FIRST_FIELD  # how many the series has


@dataclass(frozen=True, kw_only=True)
class Categorical(Family):
    """probabilities ~ Dirichlet(concentration, ...), over `symbols`, or else over those that each series shows.

    With covariates or a season, each state has a multinomial logit instead.
    """

    name = "categorical"
    symbolic = True
    symbols: Sequence[str | int] | None = None
    concentration: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.number("concentration", self.concentration, 1e-6)
        if self.symbols is not None:
            if not isinstance(self.symbols, list | tuple) or not 1 <= len(self.symbols) <= MAX_SYMBOLS:
                raise InputError(f"symbols must be a list of 1 to {MAX_SYMBOLS:,} symbols")
            if len(set(self.listed_symbols)) < len(self.symbols):
                raise InputError("symbols lists a symbol twice")

    @cached_property
    def listed_symbols(self) -> list[str]:
        return list(map(symbol_text, self.symbols or ()))

    def reading(self, reading: Reading) -> Reading:
        return replace(super().reading(reading), symbols=self.listed_symbols)

    def accept(self, dataset: Dataset) -> Dataset:
        return dataset.in_alphabet(self.listed_symbols) if self.listed_symbols else dataset

    def emission(self, dataset: Dataset) -> Emission:
        return Logit(self, dataset) if self.has_terms else _Symbols(self)

    def beside_others(self, dataset: Dataset) -> Emission:
        if self.has_terms:
            raise InputError("the categorical family takes covariates or a season only as the one value column")
        return _Symbols(self)


@dataclass(frozen=True)
class _Symbols(Symbols):
    family: Categorical

    givable = ("probability",)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        """Every symbol is then possible in every series."""
        symbols = dataset.symbols or []
        if given["probability"][0].size != len(symbols):
            raise InputError(
                f"the given probability has {given['probability'][0].size} symbols, but the data has {len(symbols)}; "
                "list them all under `symbols`, in the same order"
            )
        chances = summing_to_one("probability", shaped(given, "probability", symbol=len(symbols)).values)
        return Held(_Symbols(replace(self.family, symbols=symbols)), {"probability": Variable(("symbol",), chances)})

    def parts(self, dataset: Dataset) -> list[Part]:
        size = _padded_size(len(dataset.symbols or ()))
        return [Part((__name__,), 1, 1, FIRST_FIELD + 1, size, size, size, tiled=size <= 256, counted=True)]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        possible = np.isin(series.symbols or [], self.family.listed_symbols).astype(float)
        possible[series.values[~np.isnan(series.values)].astype(int)] = 1
        if not possible.any():
            raise SeriesError(f"column {series.columns[0]!r} has no observed value")
        concentration = np.array(self.family.concentration, float)
        return {"concentration": Variable((), concentration), "possible": Variable(("symbol",), possible)}

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        """The sampler numbers only the symbols that are possible, so that other series' symbols change nothing."""
        possible = resolved["possible"]
        features = np.append(np.cumsum(possible), np.nan)[np.nan_to_num(series.values, nan=-1).astype(int)]
        prior = np.array([resolved["concentration"].item(), 0, 0, possible.sum()])
        return Encoded(features, features, prior, np.zeros(1), np.zeros(_padded_size(possible.size)), 0.0)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        possible = _rows(resolved["possible"]) > 0
        own = np.take_along_axis(parameters, np.cumsum(possible, axis=1), axis=1)
        return {"probability": Variable(("symbol",), np.where(possible, np.exp(own), 0))}

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return series.values + 1, np.zeros(len(series.values))

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        count = resolved["possible"].size
        return np.pad(np.log2(_rows(states["probability"])), ((0, 0), (1, _padded_size(count) - count - 1)))

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        sums = np.cumsum(_rows(states["probability"]), axis=1)
        return of_symbols(lambda chosen, _: sums[chosen])

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(_rows(states["probability"]))

    def rank(self, signatures: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return signatures**2 @ np.arange(signatures.shape[1])  # the mean place in the alphabet

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * float(resolved["possible"].sum() - 1)


def _rows(values: np.ndarray) -> np.ndarray:
    """[state, symbol]; in a product there is an axis for the column too."""
    return values.reshape(len(values), values.shape[-1])


def _padded_size(symbols: int) -> int:
    """Few sizes make few compilations. One entry stands for a missing value."""
    return (symbols // 8 + 1) * 8


# Parameters are log probabilities, coefficients log2 probabilities, and statistics counts. Symbols count from 1.


@inlined
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    return lookup(coefficients, observation[0])


deal_density = log_density


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int) -> None:
    if thread == 0 and observation[0] == observation[0]:
        count_one(statistics + int(observation[0]))


@inlined
def draw(
    statistics: Pointer,
    priors: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
    parameter_count: int,
) -> None:
    symbols = int(priors[SYMBOLS])
    for symbol in range(1, symbols + 1):
        parameters[symbol] = draw_log_gamma(priors[SHAPE] + statistics[symbol], stream, k, symbol)
    log_total = log_sum(parameters + 1, symbols)
    parameters[0], coefficients[0] = 0, 0
    for symbol in range(1, parameter_count):
        parameters[symbol] = parameters[symbol] - log_total if symbol <= symbols else -math.inf
        coefficients[symbol] = LOG2E * parameters[symbol]


@inlined
def log_marginal(statistics: Pointer, priors: Pointer) -> float:
    total, mass, unseen = 0.0, 0.0, math.lgamma(priors[SHAPE])
    for symbol in range(1, int(priors[SYMBOLS]) + 1):
        mass += priors[SHAPE] + statistics[symbol]
        total += math.lgamma(priors[SHAPE] + statistics[symbol]) - unseen if statistics[symbol] else 0.0
    return total + math.lgamma(priors[SHAPE] * priors[SYMBOLS]) - math.lgamma(mass)


@inlined
def estimate(statistics: Pointer, priors: Pointer, coefficients: Pointer) -> None:
    symbols, mass = int(priors[SYMBOLS]), 0.0
    for symbol in range(1, symbols + 1):
        mass += priors[SHAPE] + statistics[symbol]
    coefficients[0] = 0
    for symbol in range(1, symbols + 1):
        coefficients[symbol] = math.log2((priors[SHAPE] + statistics[symbol]) / mass)
