"""Categorical emissions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import LOG2E, log_sum
from gpuhmm.backends.cpu.emissions import FIRST_OWN, SHAPE
from gpuhmm.backends.cpu.pointers import Pointer, State, lookup
from gpuhmm.backends.cpu.random import Stream, log_gamma
from gpuhmm.backends.cpu.vectors import Vector
from gpuhmm.backends.layout import Specialisation
from gpuhmm.data.cells import MAX_SYMBOLS, symbol_text
from gpuhmm.data.dataset import Dataset, Series
from gpuhmm.emissions.family import Encoded, Family, Variable
from gpuhmm.errors import InputError

SYMBOLS = FIRST_OWN  # how many the series has


@dataclass(frozen=True, kw_only=True)
class Categorical(Family):
    """probabilities ~ Dirichlet(concentration, ...), over `symbols`, or else over those that each series shows."""

    name = "categorical"
    symbolic = True
    symbols: Sequence[str | int] | None = None
    concentration: float = 0.5

    def __post_init__(self) -> None:
        fields.number("concentration", self.concentration, 1e-6)
        if self.symbols is not None:
            if not isinstance(self.symbols, list | tuple) or not 1 <= len(self.symbols) <= MAX_SYMBOLS:
                raise InputError(f"symbols must be a list of 1 to {MAX_SYMBOLS:,} symbols")
            if len(self._places) < len(self.symbols):
                raise InputError("symbols lists a symbol twice")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {symbol_text(symbol): place for place, symbol in enumerate(self.symbols or ())}

    def alphabet(self, dataset: Dataset) -> list[str]:
        return list(self._places or dataset.symbols or ())

    def specialise(self, dataset: Dataset) -> Specialisation:
        size = (len(self.alphabet(dataset)) // 8 + 1) * 8  # few sizes, few compilations; one entry stands for "missing"
        return Specialisation(__name__, "categorical", 1, 1, FIRST_OWN + 1, size, size, size, tiled=size <= 256)

    def encode(self, series: Series, dataset: Dataset, ordered: bool) -> Encoded:
        observed = ~np.isnan(series.values[:, 0])
        shown, codes = np.unique(series.values[observed, 0].astype(int), return_inverse=True)
        possible = np.full(len(self.alphabet(dataset)), self.symbols is not None)
        if self.symbols is None:
            possible[shown] = True
        else:
            names = [(dataset.symbols or [])[code] for code in shown]
            codes = np.array([self._places.get(name, -1) for name in names])[codes]
            if codes.min() < 0:
                at = np.flatnonzero(observed)[codes.argmin()]
                symbol = (dataset.symbols or [])[int(series.values[at, 0])]
                raise InputError(f"series {series.name!r}, row {series.rows[at]}: {symbol!r} is not in symbols")
        features = np.full_like(series.values, np.nan)
        features[observed, 0] = codes + 1
        prior = np.array([[self.concentration, 0, 0, possible.sum()]], float)
        resolved = {
            "concentration": Variable((), prior[0, 0]),
            "possible": Variable(("symbol",), possible.astype(float)),
        }
        return Encoded(features, features, prior, np.zeros(1), np.zeros(1), 0.0, resolved)

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        possible = resolved["possible"] > 0
        own = np.take_along_axis(parameters, np.cumsum(possible, axis=1), axis=1)
        return {"probability": Variable(("symbol",), np.where(possible, np.exp(own), 0))}


# Parameters are log probabilities, coefficients log2 probabilities, and statistics counts. Symbols count from 1.


@inlined
def log_density(state: State, coefficients: Pointer, observation: Pointer) -> Vector:
    return lookup(coefficients, observation[0])


@inlined
def accumulate(
    state: State,
    statistics: Pointer,
    observation: Pointer,
    parameters: Pointer,
    prior: Pointer,
    stream: Stream,
    position: int,
) -> None:
    if observation[0] == observation[0]:
        statistics[int(observation[0])] += 1


@jitted
def draw(
    state: State,
    statistics: Pointer,
    prior: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
) -> None:
    symbols = int(prior[SYMBOLS])
    for symbol in range(1, symbols + 1):
        parameters[symbol] = log_gamma(prior[SHAPE] + statistics[symbol], stream, k, symbol)
    log_total = log_sum(parameters + 1, symbols)
    parameters[0] = coefficients[0] = 0
    for symbol in range(1, state.parameter_count):
        parameters[symbol] = parameters[symbol] - log_total if symbol <= symbols else -math.inf
        coefficients[symbol] = LOG2E * parameters[symbol]


@inlined
def shared_term(state: State, parameters: Pointer, column: int) -> float:
    return 0.0


@jitted
def summarise(state: State, statistics: Pointer, prior: Pointer, shared: Pointer, predictor: Pointer) -> float:
    """The predictor is the Dirichlet's total, and then its parameters."""
    total, unseen = 0.0, math.lgamma(prior[SHAPE])
    predictor[0] = 0
    for symbol in range(1, int(prior[SYMBOLS]) + 1):
        predictor[symbol] = prior[SHAPE] + statistics[symbol]
        predictor[0] += predictor[symbol]
        total += math.lgamma(predictor[symbol]) - unseen if statistics[symbol] else 0.0
    return total + math.lgamma(prior[SHAPE] * prior[SYMBOLS]) - math.lgamma(predictor[0])


@inlined
def log_predictive(state: State, predictor: Pointer, observation: Pointer) -> float:
    return math.log(predictor[int(observation[0])] / predictor[0]) if observation[0] == observation[0] else 0.0
