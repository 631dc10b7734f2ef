"""An emission for each column, where the columns are independent given the state."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.effects import Effect, Loadings
from gpuhmm.errors import InputError
from gpuhmm.families import scaling
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive, beside_one_another
from gpuhmm.families.family import Family
from gpuhmm.variables import Arrays, Variable, Variables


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

    @property
    def givable(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for one in self.members for name in one.givable))

    @property
    def is_given(self) -> bool:
        return all(one.is_given for one in self.members)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        """A state's entry covers the columns that have the parameter, or all. A column whose are NaN is left free."""
        each: list[Arrays] = [{} for _ in self.members]
        for name, values in given.items():
            places = [place for place, one in enumerate(self.members) if name in one.givable]
            if values.shape[1:2] == (len(each),) and (len(places) > 1 or np.isnan(values).any()):
                values = values[:, places]
            elif len(places) == 1:
                values = values[:, None]
            if values.shape[1:2] != (len(places),):
                raise InputError(f"the given {name} must have an entry for each of {len(places)} columns in each state")
            for place, own in zip(places, values.swapaxes(0, 1), strict=True):
                each[place] |= {} if np.isnan(own).all() else {name: own}
        held = copy.copy(self)
        pairs = enumerate(zip(self.members, each, strict=True))
        held.members = [one.holding(own, dataset.column(place)) if own else one for place, (one, own) in pairs]
        return held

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
            parameters=beside_one_another([one.parameters for one in each]),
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
