"""A family for each column, where the columns are independent given the state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.cells import natural
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.options import Reading, is_named, listed
from gpuhmm.effects import Effect, Loadings
from gpuhmm.errors import InputError
from gpuhmm.families import scaling
from gpuhmm.families.categorical import Categorical
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import TERM_KEYS, Family
from gpuhmm.families.gaussian import Gaussian
from gpuhmm.variables import Arrays, Variable, Variables

OTHERS = "*"


@dataclass(frozen=True)
class Product(Family):
    """`families` are by column name or pattern, and naming a column makes it a value. "*" is for any other values.

    Covariates, the exposure, the season, `shared` and `vary` go to each column that can take them.
    """

    name = "product"

    families: Mapping[str, Family]

    def __post_init__(self) -> None:
        super().__post_init__()
        kinds = self.families.values() if isinstance(self.families, Mapping) else ()
        if not kinds or not all(isinstance(one, Family) and one.name not in ("product", "auto") for one in kinds):
            raise InputError(
                f'a product needs a family for each column, such as {{"x": Gamma()}}, not {self.families!r}'
            )

    @property
    def title(self) -> str:
        return " and ".join(dict.fromkeys(one.name for one in self.families.values()))

    @property
    def takes_exposure(self) -> bool:
        return any(one.takes_exposure for one in self.families.values())

    @property
    def parameter_names(self) -> list[str]:
        return list(dict.fromkeys(name for one in self.families.values() for name in one.parameter_names))

    def members(self) -> list[Family]:
        return [self, *self.families.values()]

    def describe(self) -> dict[str, Any]:
        terms = {key: value for key, value in super().describe().items() if key in TERM_KEYS}
        return {"family": {column: one.describe() for column, one in self.families.items()}} | terms

    def reading(self, reading: Reading) -> Reading:
        named = {column: one for column, one in self.families.items() if column != OTHERS}
        value = tuple(dict.fromkeys([*reading.value, *named]))
        kinds = {column: one.symbolic for column, one in self.families.items()}
        symbols = [symbol for one in self.families.values() for symbol in one.reading(reading).symbols]
        return replace(super().reading(reading), value=value, symbolic=None, symbolic_columns=kinds, symbols=symbols)

    def with_priors(self, keys: Mapping[str, Any]) -> Family:
        """The product under one state's priors, which `keys` gives by column."""
        for column, own in keys.items():
            if column not in self.families or not isinstance(own, Mapping):
                columns = listed(list(self.families))
                raise InputError(f"a state's priors need a table for each of some of the columns {columns}")
        for column, own in keys.items():  # for its refusals, which depend on the terms that the column will get
            self._with_terms(self.families[column]).with_priors(own)
        families = {column: one.with_priors(keys.get(column, {})) for column, one in self.families.items()}
        return replace(self, families=families)

    def with_common_resolution(self, state_priors: Sequence[Mapping[str, Any]]) -> Family:
        families = {}
        for column, one in self.families.items():
            families[column] = one.with_common_resolution([keys.get(column, {}) for keys in state_priors])
        return replace(self, families=families)

    def of_columns(self, dataset: Dataset) -> Iterator[Family]:
        """Each column's family, with the terms that it takes."""
        for column in dataset.columns:
            keys = [key for key in self.families if key != OTHERS and is_named(column, [key])]
            default = Categorical() if column in dataset.text_columns else Gaussian()
            yield self._with_terms(self.families[keys[0]] if keys else self.families.get(OTHERS, default))

    def _with_terms(self, family: Family) -> Family:
        if family.symbolic:
            return family
        terms: dict[str, Any] = {key: getattr(family, key) or getattr(self, key) for key in TERM_KEYS}
        terms["covariate"] = (*self.covariate, *family.covariate)
        of_others = set(self.parameter_names) - set(family.parameter_names)
        terms["shared"] = tuple(name for name in (*self.shared, *family.shared) if name not in of_others)
        terms["exposure"] = terms["exposure"] if family.takes_exposure else family.exposure
        return replace(family, **terms)

    def for_data(self, dataset: Dataset) -> Self:
        families = dict(self.families)
        for place, column in enumerate(dataset.columns):
            key = next((key for key in families if key != OTHERS and is_named(column, [key])), OTHERS)
            families |= {key: families[key].for_data(dataset.column(place))} if key in families else {}
        return replace(self, families=families)

    def accept(self, dataset: Dataset) -> Dataset:
        families = enumerate(self.of_columns(dataset))
        alphabets = [one.accept(dataset.column(place)).symbols or [] for place, one in families]
        return dataset.in_alphabet(sorted(set().union(*alphabets), key=natural)) if dataset.symbols else dataset

    def emission(self, dataset: Dataset) -> Emission:
        families = list(self.of_columns(dataset))
        if (self.covariate or self.season) and all(one.symbolic for one in families):
            raise InputError(f"{listed(dataset.columns)} hold symbols, which have no mean for a term to act on")
        return Columns(families, dataset)


class Columns(Emission):
    def __init__(self, families: list[Family], dataset: Dataset) -> None:
        self.members = [one.beside_others(dataset.column(place)) for place, one in enumerate(families)]
        self._outline = dataset.between(0, 0)

    @property
    def lags(self) -> int:
        return max(one.lags for one in self.members)

    @property
    def effects(self) -> list[Effect]:
        return [Effect(name, place) for place, one in enumerate(self.members) for name, _ in one.effects]

    @property
    def has_context(self) -> bool:
        return any(one.has_context for one in self.members)

    @property
    def is_unbounded(self) -> bool:
        return any(one.is_unbounded for one in self.members)

    @property
    def angles(self) -> list[int]:
        return [place for place, one in enumerate(self.members) if one.angles]

    def parts(self, dataset: Dataset) -> list[Part]:
        return [part for place, one in enumerate(self.members) for part in one.parts(dataset.column(place))]

    def _by_column(self, series: Dataset, resolved: Arrays) -> Iterator[tuple[Emission, Dataset, Arrays]]:
        return ((one, series.column(place), _column(resolved, place, 0)) for place, one in enumerate(self.members))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        return _side_by_side([one.resolve(own, ordered) for one, own, _ in self._by_column(series, {})], 0)

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        each = [one.encode(own, its) for one, own, its in self._by_column(series, resolved)]
        positions = np.hstack([one.positions for one in each])
        units = [scaling.usual_jump(column[~np.isnan(column)]) for column in positions.T]
        blanks = (Loadings.none(one.features.shape[1], one.positions.shape[1]) for one in each)
        loadings = Loadings.side_by_side([one.loadings or blank for one, blank in zip(each, blanks, strict=True)])
        return Encoded(
            np.hstack([one.features for one in each]),
            positions / units,
            prior=np.concatenate([one.prior for one in each]),
            shared=np.concatenate([one.shared for one in each]),
            parameters=np.concatenate([one.parameters for one in each]),
            log_offset=sum(one.log_offset for one in each),
            splittable=all(one.splittable for one in each),
            loadings=loadings._replace(positions=loadings.positions / units) if self.effects else None,
        )

    def _split(self, parameters: np.ndarray) -> Iterator[tuple[Emission, np.ndarray]]:
        counts = np.array([part.parameter_count for part in self.parts(self._outline)])
        return zip(self.members, np.split(parameters, starts_of(counts)[1:], axis=1), strict=True)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        pairs = enumerate(self._split(parameters))
        return _side_by_side([one.decode(own, _column(resolved, place, 1)) for place, (one, own) in pairs], 1)

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return np.min([one.widths(own) for one, own in self._split(parameters)], axis=0)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        each = [one.observe(own, its) for one, own, its in self._by_column(series, resolved)]
        return np.hstack([features for features, _ in each]), np.sum([offset for _, offset in each], axis=0)

    def has_mass(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([one.has_mass(values[:, [place]]) for place, one in enumerate(self.members)])

    def unseen(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        return np.hstack([one.unseen(own, its) for one, own, its in self._by_column(series, resolved)])

    def observed(self, series: Dataset) -> np.ndarray:
        return np.any([one.observed(series.column(place)) for place, one in enumerate(self.members)], axis=0)

    def _each(self, states: Arrays, resolved: Arrays) -> Iterator[tuple[Emission, Arrays, Arrays]]:
        return ((one, _column(states, place, 1), _column(resolved, place, 0)) for place, one in enumerate(self.members))

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return np.hstack([one.coefficients(own, its) for one, own, its in self._each(states, resolved)])

    def displaced(self, states: Arrays, effects: Arrays) -> Arrays:
        found = {name: values.copy() for name, values in states.items()}
        for place, one in enumerate(self.members):
            own = _column(found, place, 1)
            for name, values in one.displaced(own, _column(effects, place, 1)).items() if one.effects else ():
                own[name][:] = values
        return found

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        each = [one.predictive(own, its) for one, own, its in self._each(states, resolved)]

        def pairs(context: Context) -> Iterator[tuple[Predictive, Context]]:
            for place, one in enumerate(each):
                yield one, context._replace(lags=context.lags[..., place : place + 1])

        return Predictive(
            lambda chosen, context: np.hstack([one.mean(chosen, own) for one, own in pairs(context)]),
            lambda chosen, context, random: np.hstack([one.draw(chosen, own, random) for one, own in pairs(context)]),
            lambda chosen, context, values: np.hstack(
                [one.cdf(chosen, own, values[:, [place]]) for place, (one, own) in enumerate(pairs(context))]
            ),
        )

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return np.hstack([one.spreads(own, its) for one, own, its in self._each(states, resolved)])

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return np.hstack([one.signature(own, priors, occupancy) for one, own, priors in self._each(states, resolved)])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return sum(one.free_parameters(priors, states) for one, _, priors in self._each({}, resolved))


def _column(arrays: Arrays, place: int, axis: int) -> Arrays:
    return {name: values[(*[slice(None)] * axis, slice(place, place + 1))] for name, values in arrays.items()}


def _side_by_side(each: list[Variables], axis: int) -> Variables:
    """Each variable with the columns along an axis, and NaN for those that lack it."""
    joined = {}
    for name in dict.fromkeys(name for variables in each for name in variables):
        own = {}
        for place, variables in enumerate(each):
            if name in variables:
                dimensions, values = variables[name]
                own[place] = values if "column" in dimensions else np.expand_dims(values, axis)
        shape = np.max([values.shape for values in own.values()], axis=0)
        shape[axis] = len(each)
        whole = np.full(shape, np.nan)
        for place, values in own.items():
            spans: Any = (place, *map(slice, np.delete(values.shape, axis)))
            np.moveaxis(whole, axis, 0)[spans] = values.squeeze(axis)
        joined[name] = Variable(tuple(dict.fromkeys(("column", *each[min(own)][name].dimensions))), whole)
    return joined
