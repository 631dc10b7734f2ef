"""Symbols whose probabilities depend on covariates: a multinomial logit in each state, against the first symbol.

A state's parameters are its own and then its copies of the shared ones. Each is an intercept or a slope on a
standardised term, for one symbol.
"""

from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import softmax

from gpuhmm.backends.assembly import Part
from gpuhmm.backends.metropolis.priors import NORMAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import DATA, PARAMETERS, formula, symbol
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import Family
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.metropolis import curvatures, guide
from gpuhmm.families.metropolis.density import CompiledDensity, compile_density
from gpuhmm.families.metropolis.emission import SLOPE_SD
from gpuhmm.families.symbols import Symbols, of_symbols
from gpuhmm.families.terms import Terms
from gpuhmm.priors import Prior
from gpuhmm.variables import Arrays, Variable, Variables, values_of

MOST_PARAMETERS = 32  # of a state; the code that updates them grows with the square of this
INTERCEPT_SD = 2.5  # of the log odds at the covariates' means
MOST_GUIDED = 3  # symbols whose residuals guide splits
PREFIX = "logit_"


class Logit(Symbols):
    has_context = True

    def __init__(self, family: Family, dataset: Dataset) -> None:
        self._slope_sd = family.slope_sd or SLOPE_SD
        self._terms = Terms(family, dataset, 0)
        self._others = len(dataset.symbols or ()) - 1  # symbols after the first
        self._switching = np.array([not term.is_shared for term in self._terms.all], bool)
        is_own = np.tile(np.append(True, self._switching), self._others)
        if not 0 < len(is_own) <= MOST_PARAMETERS:
            raise InputError(
                f"with covariates, (symbols − 1) × (terms + 1) must be 1 to {MOST_PARAMETERS}, and there are "
                f"{self._others + 1:,} symbols and {len(self._terms)} terms"
            )
        self._order = np.argsort(~is_own, kind="stable")  # each parameter's place in [other symbol, 1 + term]
        self._separate = int(is_own.sum())
        self._guided = min(self._others, MOST_GUIDED)
        self._guides = self._guided + min(int(self._switching.sum()), guide.MOST_SLOPES)

    @property
    def givable(self) -> tuple[str, ...]:
        return f"{PREFIX}intercept", *dict.fromkeys(PREFIX + term.variable for term in self._terms.all)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        """The first symbol's log odds are taken from the others'. They may be NaN, as in the results, which is 0."""
        if len(given) < len(self.givable):
            raise InputError(f"with covariates on symbols, give all of {' and '.join(self.givable)}")
        found = []
        for name in self.givable:
            terms = sum(PREFIX + term.variable == name for term in self._terms.all) or 1
            values = given[name].copy()
            first = values.reshape(len(values), -1)[:, :terms]
            first[np.isnan(first)] = 0
            own = shaped({name: values}, name, symbol=self._others + 1, term=terms).values
            found.append(own[:, 1:] - own[:, :1])
        return Held(self, self._variables(np.dstack(found)))

    @cached_property
    def _density(self) -> CompiledDensity:
        parameters = [symbol(str(place), PARAMETERS) for place in np.argsort(self._order)]
        regressors = [formula(1), *(symbol(f"x{place}", DATA) for place in range(len(self._terms)))]
        width = len(regressors)
        logits: list[Any] = [
            sum(own * x for own, x in zip(parameters[first : first + width], regressors, strict=True))
            for first in range(0, len(parameters), width)
        ]
        chosen = sum(symbol(f"is{place}", DATA) * logit for place, logit in enumerate(logits))
        terms = [(formula(logits[place // width]), regressors[place % width]) for place in self._order]
        density = formula(chosen - reduce(np.logaddexp, [0, *logits]))
        return compile_density(density, terms, self._guides, [], curvatures.exact)

    def parts(self, dataset: Dataset) -> list[Part]:
        return [self._density.part(len(self._order), self._separate, len(self._order))]

    def observed(self, series: Dataset) -> np.ndarray:
        """A step counts as missing if it lacks a covariate."""
        return ~np.isnan(series.values[:, 0] + self._terms.regressors(Context.of(series, 0)).sum(axis=1))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        if not (seen := self.observed(series)).any():
            raise SeriesError(f"no value of {series.columns[0]!r} has all its covariates")
        means, sds = self._terms.units(self._terms.regressors(Context.of(series, 0))[seen], 0, 1)
        resolved = self._terms.variables(means, "_centre") | self._terms.variables(sds, "_unit")
        resolved["slope_sd"] = Variable(("column",), np.array([self._slope_sd], float))
        return resolved | {"possible": Variable(("symbol",), np.ones(1 + self._others))}

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        features, _ = self.observe(series, resolved)
        sds = np.tile([INTERCEPT_SD, *[resolved["slope_sd"].item()] * len(self._terms)], self._others)[self._order]
        prior = np.concatenate([np.zeros(FIRST_FIELD), *(Prior("identity", NORMAL, 0, sd).row() for sd in sds)])
        return Encoded(features, features[:, : self._guides], prior, np.zeros(1), np.zeros(len(sds)), 0.0)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        seen = self.observed(series)
        regressors = self._terms.standardised(Context.of(series, 0), resolved)[seen]
        indicators = 1.0 * (series.values[seen] == 1 + np.arange(self._others))
        symbols = {f"x{place}": x for place, x in enumerate(regressors.T)}
        symbols |= {f"is{place}": own for place, own in enumerate(indicators.T)}
        explained = np.ones(len(self._terms), bool)
        guides, _ = guide.features(indicators[:, : self._guided], regressors, explained, self._switching)
        own = np.hstack([guides, self._density.feature_pairs(symbols, len(guides))])
        features = np.full((len(seen), own.shape[1]), np.nan)
        features[seen] = own
        return features, np.zeros(len(seen))

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        logits = parameters[:, np.argsort(self._order)].reshape(len(parameters), self._others, 1 + len(self._terms))
        logits[..., 1:] /= self._terms.values(resolved, "_unit")[..., None, :]
        logits[..., 0] -= (logits[..., 1:] * self._terms.values(resolved, "_centre")[..., None, :]).sum(axis=2)
        decoded = self._variables(logits)
        return self.derived(values_of(decoded), resolved) | decoded

    def _variables(self, logits: np.ndarray) -> Variables:
        """From [state, other symbol, 1 + term] in the data's units. The first symbol gets NaN."""
        logits = np.pad(logits, ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
        found = {f"{PREFIX}intercept": Variable(("symbol",), logits[..., 0])}
        for name, (dimensions, values) in self._terms.variables(logits[..., 1:]).items():
            found[PREFIX + name] = Variable(("symbol", dimensions[1]), values[:, :, 0])
        return found

    def derived(self, states: Arrays, resolved: Arrays) -> Variables:
        """The probabilities at the covariates' means."""
        return {"probability": Variable(("symbol",), _chances(self._standard_logits(states, resolved)[..., 0]))}

    def _standard_logits(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, other symbol, 1 + term], for the standardised terms."""
        slopes = self._terms.values({name.removeprefix(PREFIX): states[name][:, 1:, None] for name in self.givable})
        centres, units = (self._terms.values(resolved, ending)[..., None, :] for ending in ("_centre", "_unit"))
        return np.dstack([states[f"{PREFIX}intercept"][:, 1:] + (slopes * centres).sum(axis=2), slopes * units])

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        logits = self._standard_logits(states, resolved)
        return self._density.coefficient_pairs(logits.reshape(len(logits), -1).T[self._order])

    def _chances_at(self, logits: np.ndarray, context: Context, resolved: Arrays) -> np.ndarray:
        regressors = self._terms.standardised(context, resolved)[..., None]
        return _chances(logits[..., 0] + (logits[..., 1:] @ regressors)[..., 0])

    def symbol_chances(self, states: Arrays, resolved: Arrays, context: Context) -> np.ndarray:
        return self._chances_at(self._standard_logits(states, resolved), context, resolved)

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        logits = self._standard_logits(states, resolved)
        return of_symbols(lambda chosen, context: self._chances_at(logits[chosen], context, resolved).cumsum(axis=1))

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """One symbol's information on a log odds is at most a quarter."""
        slopes = self._standard_logits(states, resolved)[..., 1:][..., self._switching]
        return np.hstack([2 * np.sqrt(states["probability"])[:, ::-1], slopes.reshape(len(slopes), -1) / 2])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * self._separate + len(self._order) - self._separate


def _chances(logits: np.ndarray) -> np.ndarray:
    return softmax(np.pad(logits, ((0, 0), (1, 0))), axis=1)
