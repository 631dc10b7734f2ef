"""One column's emission from a density: its formula with all its terms, and its parameters on the real line.

A state's parameters are in a vector: its own, then its copies of the shared ones, then the fixed ones.
"""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.backends.metropolis.priors import NORMAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.expressions import DATA, PARAMETERS, Expression, formula, symbol
from gpuhmm.effects import SHIFT, STRETCH, STRETCH_SCALE, Effect, Loadings
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families import modes, scaling
from gpuhmm.families.density import PROBE, Density
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import Family
from gpuhmm.families.held import shaped
from gpuhmm.families.metropolis import curvatures, guide
from gpuhmm.families.metropolis.density import CompiledDensity, compile_density
from gpuhmm.families.normal_prior import NormalFamily
from gpuhmm.families.supports import SUPPORTS, WITH_ONES, Sample, wrapped
from gpuhmm.families.terms import Terms
from gpuhmm.priors import INVERSES, LINKS, Prior
from gpuhmm.variables import Arrays, Variable, Variables, by_column, values_of

OWN, SHARED, FIXED = range(3)
ROUNDING = "(rounding)"  # the variance of a rounding error, which is a fixed parameter
SLOPE_SD = 2.0  # on the link's scale, for a standard deviation of the covariate
LEAST_NOISE = 1e-3  # of logs, logits and angles, for the default priors; a constant would overflow them
DRAWS_FOR_A_MEAN = 16  # where the density gives none
DRAWS_FOR_A_SPREAD = 1024

Key = str | int  # a parameter's name, or a term's place


class Priors(NamedTuple):
    """The priors of one series."""

    of: dict[str, Prior | float]  # each named parameter's prior or fixed value, on its link's scale
    hyperprior: tuple[float, float, float] = (0, 0, 0)  # see `device/hyperprior.py`
    shared: float = 0.0


class Metropolis(Emission):
    def __init__(self, distribution: Density, family: Family, dataset: Dataset, order: int = 0) -> None:
        """`family` gives the terms."""
        self.distribution = distribution
        self.family = family
        self.terms = Terms(family, dataset, order)
        self.support = WITH_ONES if distribution.one_inflated else SUPPORTS[distribution.support]
        self.links = distribution.links
        self.first = next(iter(self.links))
        self.fixed = {name for name, given in (distribution.priors or {}).items() if not isinstance(given, dict)}
        self.given: Arrays = {}  # each with an entry for each state, as `decode` would give it
        self._has_given_intercept = False
        self._assign_roles()
        self.switching = np.array([not term.is_shared for term in self.terms.all], bool)
        self.guides = 1 + len(self.angles) + min(int(self.switching.sum()), guide.MOST_SLOPES)
        spread = next((name for name in list(distribution.parameters)[1:2] if self.links[name] == "log"), None)
        targets = {SHIFT: self.first, STRETCH: spread}
        # The parameter that each effect is added to, on its link's scale.
        self.varied = {name: own for name in family.varying if (own := targets[name]) and own not in self.fixed}

    def _assign_roles(self) -> None:
        shared = (*self.family.shared, *self.distribution.shared)
        roles: dict[Key, int] = {name: FIXED if name in self.fixed else int(name in shared) for name in self.links}
        roles |= {place: int(term.is_shared) for place, term in enumerate(self.terms.all)}
        roles |= dict.fromkeys(self._given_keys(), FIXED)
        roles |= {ROUNDING: FIXED} if self.support.continuous else {}
        self.keys = sorted(roles, key=roles.__getitem__)
        self.separate, self.size = (sum(role < limit for role in roles.values()) for limit in (SHARED, FIXED))

    def _given_keys(self) -> list[Key]:
        places = [place for place, term in enumerate(self.terms.all) if term.variable in self.given]
        return [*(name for name in self.links if name in self.given), *places]

    @property
    def _intercept_name(self) -> str | None:
        """Of the first parameter on its link's scale, where the covariates and the lags are all 0."""
        if all(term.variable == "season" for term in self.terms.all):
            return None
        return "constant" if self.lags else "intercept"

    @property
    def givable(self) -> tuple[str, ...]:
        names = (*self.links, self._intercept_name, *(term.variable for term in self.terms.all))
        return tuple(name for name in dict.fromkeys(names) if name and name not in self.fixed)

    @property
    def is_given(self) -> bool:
        return not self.size

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        """To hold an intercept, the terms are left uncentred, which makes the first parameter stand for it."""
        held = copy.copy(self)
        held.given = self.terms.given(given)
        held._has_given_intercept = self._intercept_name in given
        for name in given.keys() & self.links.keys():
            held.given[name] = shaped(given, name, self.links[name] == "log", column=1).values
            if self.links[name] == "logit" and not ((held.given[name] >= 0) & (held.given[name] <= 1)).all():
                raise InputError(f"the given {name} must be from 0 to 1")
        if self._intercept_name and held._has_given_intercept:
            if self.first in given:
                raise InputError(f"give {self.first} or {self._intercept_name}, not both")
            intercepts = shaped(given, self._intercept_name, column=1).values
            held.given[self.first] = INVERSES[self.links[self.first]](intercepts)
        held._assign_roles()
        return held

    @property
    def effects(self) -> list[Effect]:
        return [Effect(name, 0) for name in self.varied]

    @property
    def lags(self) -> int:
        return self.terms.order

    @property
    def has_context(self) -> bool:
        return len(self.terms) > 0 or self.terms.has_factor or bool(self.varied or self.family.known_column)

    @property
    def is_unbounded(self) -> bool:
        return self.lags > 0 or self.links[self.first] == "log"

    @property
    def angles(self) -> list[int]:
        return [0] * (self.distribution.support == "angle")

    @cached_property
    def density(self) -> CompiledDensity:
        symbols = {key: symbol(str(place), PARAMETERS) for place, key in enumerate(self.keys)}
        regressors = [symbol(f"x{place}", DATA) for place in range(len(self.terms))]
        predictors = {name: symbols[name] for name in self.links}
        predictors[self.first] += sum((symbols[place] * x for place, x in enumerate(regressors)), formula(0))
        predictors[self.first] += symbol("offset", DATA) if self.terms.has_factor else 0
        effects = [symbol(name, DATA | PARAMETERS) for name in self.varied]
        for effect, parameter in zip(effects, self.varied.values(), strict=True):
            predictors[parameter] += effect
        free = self.keys[: self.size]
        terms = [
            (predictors[key], 1) if isinstance(key, str) else (predictors[self.first], regressors[key]) for key in free
        ]
        curvature = curvatures.bold if self.given else curvatures.blended
        return compile_density(self._formula(predictors, symbols.get(ROUNDING)), terms, self.guides, effects, curvature)

    def _formula(self, predictors: dict[str, Expression], rounding: Expression | None) -> Expression:
        y = symbol("y", DATA)
        inner = symbol("inner", DATA)
        own = {name: INVERSES[self.links[name]](predictors[name]) for name in self.distribution.parameters}
        own |= {"known": symbol("known", DATA)} if self.family.known_column else {}
        density: Any = self.distribution.trace(inner, own)
        if rounding is not None:
            density += rounding * self.distribution.rounding_term(density, inner, **own)
        if "one_mass" in predictors:  # it is a share of the values that are not 0
            odds = predictors["one_mass"]
            density = np.where(y == 1, -np.logaddexp(0, -odds), density - np.logaddexp(0, odds))
        if "zero_mass" not in predictors:
            return density
        zero = -np.logaddexp(0, -predictors["zero_mass"])
        other = density - np.logaddexp(0, predictors["zero_mass"])
        return np.where(y == 0, zero if self.support.continuous else np.logaddexp(zero, other), other)

    def parts(self, dataset: Dataset) -> list[Part]:
        self.support.check(dataset, self.family.name)
        if self.terms.has_factor:
            exposures = self.terms.exposures(Context.of(dataset, 0))
            counts = dataset.values[:, 0]
            for row in np.flatnonzero((exposures < 0) | ((exposures == 0) & (counts > 0)))[:1]:
                raise InputError(
                    f"{dataset.locate(row)}: a count of {counts[row]:g} can't have an exposure of {exposures[row]:g}"
                )
        known = self.terms.known(Context.of(dataset, 0))
        for row in np.flatnonzero(known < 0)[:1]:
            raise InputError(f"{dataset.locate(row)}: {self.family.known_column!r} is {known[row]:g}, which is below 0")
        varied = [self.keys.index(name) for name in self.varied.values()]
        return [self.density.part(self.size, self.separate, len(self.keys), varied)]

    def observed(self, series: Dataset) -> np.ndarray:
        """A step counts as missing if it lacks a covariate or a lag, or has no exposure."""
        context = Context.of(series, self.lags)
        usable = ~np.isnan(self.terms.regressors(context)).any(axis=1) & (self.terms.exposures(context) > 0)
        return usable & ~np.isnan(series.values[:, 0] + self.terms.known(context))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        context = Context.of(series, self.lags)
        seen = self.observed(series)
        if not seen.any() and not np.isnan(series.values).all():
            raise SeriesError(f"no value of {series.columns[0]!r} has all its covariates and lags")
        regressors = self.terms.regressors(context)[seen]
        resolved, unit = self._resolve_named(series, regressors, self.terms.exposures(context)[seen], seen, ordered)
        centre, spread = (own.item() for own in self._units(values_of(resolved)))
        means, sds = self.terms.units(regressors if seen.any() else np.zeros((1, len(self.terms))), centre, spread)
        means *= not self._has_given_intercept
        resolved |= self.terms.variables(means, "_centre") | self.terms.variables(sds, "_unit")
        if len(self.terms) > self.lags:
            resolved |= by_column(slope_sd=np.array([self.family.slope_sd or SLOPE_SD * unit * spread], float))
        return resolved

    def _resolve_named(
        self, series: Dataset, regressors: np.ndarray, exposures: np.ndarray, seen: np.ndarray, ordered: bool
    ) -> tuple[Variables, float]:
        """The named parameters' priors, and the unit of a slope on a standardised covariate."""
        distribution = self.distribution
        usual = exposures.mean() if seen.any() else 1.0
        values = self._rates(series.values[seen, 0], Context.of(series, self.lags).at(np.flatnonzero(seen)))
        inside = ~self._is_at_a_mass(values)
        sample = self._sample(values[inside], regressors[inside], ordered)
        zeros = int((~inside & (values == 0)).sum())
        priors = distribution.priors_for(sample)
        if "zero_mass" in priors:
            odds = (len(values) + 1 - zeros) / (zeros + 1) if self.support.continuous else 2
            priors["zero_mass"] = priors["zero_mass"]._replace(second=odds)
        if "one_mass" in priors:
            priors["one_mass"] = priors["one_mass"]._replace(second=(inside.sum() + 1) / ((values == 1).sum() + 1))
        if self.terms.has_factor:
            priors[self.first] = priors[self.first].shifted(-np.log(usual))
        resolved = {
            f"{name}_prior": Variable(("column", "prior_number"), np.array([[prior.first, prior.second]], float))
            for name, prior in (priors | distribution.given_priors()).items()
            if isinstance(prior, Prior)
        }
        resolved |= by_column(noise=np.array([sample.noise]))
        if self.support.continuous:
            found = scaling.resolution_of(np.sort(sample.values)) if distribution.priors is None else 0.0
            resolution = found if distribution.resolution is None else distribution.resolution
            resolved |= by_column(resolution=np.array([resolution], float))
        return resolved, sample.spread if self.links[self.first] == "identity" else 1.0

    def _is_at_a_mass(self, values: np.ndarray) -> np.ndarray:
        """Whether each is a 0 or a 1 that has a probability, where the others have a density."""
        return ((values == 0) & self.support.has_zero_mass) | ((values == 1) & ("one_mass" in self.links))

    def _priors(self, resolved: Arrays) -> Priors:
        of: dict[str, Any] = self.distribution.priors_for(PROBE) | self.distribution.given_priors()
        for name in of.keys() - self.fixed:
            first, second = resolved[f"{name}_prior"][0]
            of[name] = of[name]._replace(first=first, second=second)
        return Priors(of | ({ROUNDING: resolved["resolution"].item() ** 2 / 12} if self.support.continuous else {}))

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        priors = self._priors(resolved)
        slope_sd = (resolved.get("slope_sd", np.nan) / self._units(resolved)[1]).item()
        sds = [1 if term.variable == "coefficient" else slope_sd for term in self.terms.all]
        every: list[Any] = [
            priors.of[key] if isinstance(key, str) else Prior("identity", NORMAL, 0, sds[key]) for key in self.keys
        ]
        table = np.concatenate([priors.hyperprior, *(prior.row() for prior in every[: self.size])])
        start = np.array([own.mode(priors.shared) if isinstance(own, Prior) else own for own in every])
        start = self._with_given(start, resolved) if self.given else start
        features, offsets, unit = self._observe(series, resolved)
        positions = features[:, : 1 + len(self.angles)]
        loadings = self._loadings(series, resolved, features.shape[1], unit) if self.varied else None
        return Encoded(features, positions, table, np.array([priors.shared]), start, offsets.sum(), loadings=loadings)

    def _with_given(self, start: np.ndarray, resolved: Arrays) -> np.ndarray:
        """[state, parameter]."""
        found = np.tile(start, (len(next(iter(self.given.values()))), 1))
        with np.errstate(divide="ignore"):  # a chance may be 0
            vectors = self._vectors(values_of(self.decode(found, resolved)) | self.given, resolved)
        for key in self._given_keys():
            found[:, self.keys.index(key)] = vectors[key]
        return found

    def _loadings(self, series: Dataset, resolved: Arrays, width: int, unit: float) -> Loadings:
        """Each effect has a feature of its own. A shift is also taken out of the first guide, whose unit is given."""
        loadings = np.eye(width)[-len(self.varied) :]
        scales = np.full(len(self.varied), STRETCH_SCALE)
        if SHIFT in self.varied:
            loadings[0, 0] = -self.support.pace(series.values[self.observed(series), 0]) / unit
            has_units = self.distribution.support == "real" and not isinstance(self.family, NormalFamily)
            scales[0] = 2 * resolved["noise"].item() if has_units else 1
        positions = loadings[:, : 1 + len(self.angles)]
        widens = [[name == STRETCH and isinstance(self.family, NormalFamily)] for name in self.varied]
        return Loadings(loadings, positions, scales, np.broadcast_to(widens, positions.shape))

    def _sample(self, values: np.ndarray, regressors: np.ndarray, ordered: bool) -> Sample:
        largest = np.abs(values).max(initial=0)
        if self.distribution.support in ("real", "positive") and not 1e-15 < (largest or 1) < 1e15:
            raise SeriesError(f"its largest value, {largest:g}, is outside 1e-15 to 1e15; rescale it")
        scaled = np.unwrap(values) if self.angles else self.support.scale(values)
        scales = scaling.measure(scaled[:, None], ordered or bool(self.angles), np.zeros(1))
        centre, spread, noise, _ = np.ravel(scaling.beside(scales, scaled, regressors, ordered)).tolist()
        least = 0 if self.distribution.support == "real" else LEAST_NOISE
        return Sample(values, centre, max(spread, least), max(noise, least))

    def _units(self, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the spread that the density's values are standardised by."""
        return np.zeros(1), np.ones(1)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return self._observe(series, resolved)[:2]

    def _observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray, float]:
        """With the unit of the first guide too."""
        context = Context.of(series, self.lags)
        seen = self.observed(series)
        (centre, spread) = self._units(resolved)
        y = scaling.standardise(series.values[seen, 0], centre, spread)
        exposures = self.terms.exposures(context)[seen]
        regressors = self.terms.standardised(context, resolved)[seen]
        inner = np.where(self._is_at_a_mass(y), 0.5, y)  # the density is not used there
        symbols = {
            "y": y,
            "inner": inner,
            "offset": np.log(exposures),
            "known": self.terms.known(context)[seen] / spread,
        }
        symbols |= {f"x{place}": x for place, x in enumerate(regressors.T)}
        pairs = self.density.feature_pairs(symbols, len(y))
        rates = self._rates(y, context.at(np.flatnonzero(seen)))
        features = np.full((len(seen), self.guides + pairs.shape[1] + len(self.varied)), np.nan)
        # Splits allocate points by their residuals. Lags would remove the levels, so separate modes leave them out.
        left_out = self.lags if self.lags and modes.level_switches(y) else 0
        explained = np.arange(len(self.terms)) < len(self.terms) - left_out
        guides, unit = guide.features(self._positions(rates), regressors, explained, self.switching)
        features[seen] = np.hstack([guides, pairs, np.zeros((len(y), len(self.varied)))])
        return features, seen * -np.log(spread).item(), unit

    def _rates(self, values: np.ndarray, context: Context) -> np.ndarray:
        """The values as they would be at a usual exposure."""
        exposures = self.terms.exposures(context)
        return values * (exposures.mean() / exposures) if len(values) else values

    def _positions(self, values: np.ndarray) -> np.ndarray:
        """[value, 1 or 2], on a scale on which states have like spreads. Zeros and ones lie beyond all others."""
        if self.angles:
            return np.column_stack([np.cos(values), np.sin(values)])
        with np.errstate(divide="ignore"):
            scaled = self.support.scale(values)
        finite = scaled[np.isfinite(scaled)]
        return np.clip(scaled, finite.min(initial=0) - 1, finite.max(initial=0) + 1)[:, None]

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        columns = dict(zip(self.keys, parameters.T, strict=True))
        centre, spread = self._units(resolved)
        standard = {name: INVERSES[link](columns[name])[:, None] for name, link in self.links.items()}
        named = self._in_units(standard, centre, spread)
        decoded = by_column(**self._moments(named) | named)
        if not len(self.terms):
            return decoded
        slopes = np.column_stack([columns[place] for place in range(len(self.terms))])
        slopes = spread * slopes / self.terms.values(resolved, "_unit")
        if self._intercept_name:
            shift = (slopes * self.terms.values(resolved, "_centre")).sum(axis=1, keepdims=True)
            at_zero = centre + spread * columns[self.first][:, None] - shift
            decoded |= by_column(**{self._intercept_name: at_zero})
        return decoded | self.terms.variables(slopes)

    def _moments(self, parameters: Arrays) -> Arrays:
        """The figures that the density gives beside its parameters, if any."""
        own = {name: parameters[name] for name in self.distribution.parameters}
        return self.distribution.moments(**own) if self.distribution.moments else {}

    def _step_moments(self, parameters: Arrays) -> Arrays:
        """Those of single steps, whose parameters include any known column."""
        return self._moments(parameters)

    def _in_units(self, named: Arrays, centre: np.ndarray, spread: np.ndarray) -> Arrays:
        """Parameters for standardised values, as those for centre + spread × such a value."""
        return named

    def _vectors(self, states: Arrays, resolved: Arrays) -> dict[Key, np.ndarray]:
        """The reverse of `decode`."""
        centre, spread = self._units(resolved)
        named = self._in_units({name: states[name] for name in self.links}, -centre / spread, 1 / spread)
        found: dict[Key, np.ndarray] = {name: LINKS[link](named[name][:, 0]) for name, link in self.links.items()}
        slopes = self.terms.values(states) * self.terms.values(resolved, "_unit") / spread
        found |= dict(enumerate(slopes.T))
        return found | ({ROUNDING: (resolved["resolution"] / spread) ** 2 / 12} if ROUNDING in self.keys else {})

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        vectors = self._vectors(states, resolved)
        return self.density.coefficient_pairs([vectors[key] for key in self.keys])

    def has_mass(self, values: np.ndarray) -> np.ndarray:
        return self._is_at_a_mass(values) | (not self.support.continuous)

    def displaced(self, states: Arrays, effects: Arrays) -> Arrays:
        links = {name: self.links[name] for name in self.varied.values()}
        linked = {name: LINKS[links[name]](states[name]) + effects[effect] for effect, name in self.varied.items()}
        return states | {name: INVERSES[link](linked[name]) for name, link in links.items()}

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide
            vectors = self._vectors(states, resolved)
        centre, spread = self._units(resolved)
        distribution = self.distribution
        zero_mass, one_mass = (
            states[name][:, 0] if name in self.links else np.zeros(len(vectors[self.first]))
            for name in ("zero_mass", "one_mass")
        )

        def parameters(chosen: np.ndarray, context: Context) -> Arrays:
            own = {name: vectors[name][chosen] for name in distribution.parameters}
            regressors = self.terms.standardised(context, resolved)
            own[self.first] += sum(vectors[place][chosen] * x for place, x in enumerate(regressors.T))
            own[self.first] += np.log(self.terms.exposures(context))
            known = {"known": self.terms.known(context) / spread} if self.family.known_column else {}
            return {name: INVERSES[self.links[name]](values) for name, values in own.items()} | known

        def draw(chosen: np.ndarray, context: Context, random: np.random.Generator) -> np.ndarray:
            own = parameters(chosen, context)
            usable = np.isfinite(list(own.values())).all(axis=0)
            values = np.full(len(chosen), np.nan)
            values[usable] = distribution.draw(random, **{name: one[usable] for name, one in own.items()})
            if "one_mass" in self.links:
                values = np.where(random.random(len(chosen)) < one_mass[chosen], 1, values)
            values = np.where(random.random(len(chosen)) < zero_mass[chosen], 0, centre + spread * values)[:, None]
            return wrapped(values) if self.angles else values

        def mean(chosen: np.ndarray, context: Context) -> np.ndarray:
            own = parameters(chosen, context)
            own |= self._step_moments(own)
            if (name := next((name for name in ("mean", "location") if name in own), None)) is None:
                random = np.random.default_rng(0)
                return np.mean([draw(chosen, context, random) for _ in range(DRAWS_FOR_A_MEAN)], axis=0)
            others = one_mass[chosen] + (1 - one_mass[chosen]) * (centre + spread * own[name])
            return ((1 - zero_mass[chosen]) * others)[:, None]

        def cdf(chosen: np.ndarray, context: Context, values: np.ndarray) -> np.ndarray:
            y = (values[:, 0] - centre) / spread
            zeros = zero_mass[chosen]
            ones = one_mass[chosen]
            others = ones * (y >= 1) + (1 - ones) * distribution.cdf(y, **parameters(chosen, context))
            return (zeros * (y >= 0) + (1 - zeros) * others)[:, None]

        return Predictive(mean, draw, cdf) if distribution.cdf else Predictive(mean, draw)

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """The standard deviations, from draws where the density gives none. An angle's is circular."""
        own = {name: states[name] for name in self.distribution.parameters} | self._moments(states)
        if "sd" in own:
            return own["sd"]
        many = {name: np.repeat(states[name], DRAWS_FOR_A_SPREAD) for name in self.distribution.parameters}
        drawn = self.distribution.draw(np.random.default_rng(0), **many).reshape(-1, DRAWS_FOR_A_SPREAD)
        if self.angles:
            return np.sqrt(-2 * np.log(np.abs(np.exp(1j * drawn).mean(axis=1, keepdims=True))))
        return drawn.std(axis=1, keepdims=True)

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """Where the density gives a mean and a standard deviation, they stand for its parameters."""
        vectors = self._vectors(states, resolved)
        noise = min(float(resolved["noise"].item()), 1.0 if self.angles else np.inf)
        has_sd = self.distribution.moments and np.isfinite(states.get("sd", np.nan)).any()
        found = [(self._positions(states["mean"][:, 0]) if "mean" in self.links else vectors[self.first]) / noise]
        for key in self.keys[: self.separate]:
            if isinstance(key, int):
                found.append(vectors[key] / noise)
            elif self.links[key] == "logit":
                found.append(2 * np.arcsin(np.sqrt(states[key][:, 0])))
            elif key != self.first:
                found.append(np.log(states["sd"][:, 0]) if has_sd else vectors[key])
        return np.column_stack(found)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * self.separate + self.size - self.separate
