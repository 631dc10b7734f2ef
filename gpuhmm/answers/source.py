"""What every answer starts from: a fit's model, and each series' draws, matched labels and paths."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import backends, config, fields
from gpuhmm.answers.relabel import Matched, match
from gpuhmm.answers.stored import Parameters, Stored
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.errors import InputError
from gpuhmm.families import emission_for
from gpuhmm.families.emission import Emission, SeriesError
from gpuhmm.inference.replay import Drawn, Given, Replayer
from gpuhmm.results.file import Tree
from gpuhmm.terminal import say

Names = str | Sequence[str] | None
PATHS = 400  # for each series, at least
FEW_GAPS = 0.02  # of the steps: so few move an occupancy by less than the noise of drawing new paths would


class Case(NamedTuple):
    """One series' data, under the draws of a fitted series."""

    data: Dataset
    place: int  # of the fitted series
    parameters: Parameters
    log_offset: float


class Source(Stored):
    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self.config: config.Config = json.loads(tree.attributes["config"])
        self.reading: dict[str, Any] = json.loads(tree.attributes["reading"])
        self.model, self.settings = config.build(self.config)
        self.names: list[str] = list(tree.groups["constant_data"]["series"].values)
        self.places = {name: index for index, name in enumerate(self.names)}
        self._shares: dict[str, np.ndarray] = {}

    @cached_property
    def emission(self) -> Emission:
        return emission_for(self.model.emission, self.outline)

    @property
    def columns(self) -> list[str]:
        return self.outline.columns

    def indices(self, series: Names) -> list[int]:
        names: Any = self.names if series is None else series if np.ndim(series) else [series]
        if not len(names):
            raise InputError("no series was named; leave `series` out for all")
        if unknown := [name for name in names if str(name) not in self.places]:
            pooled = "; it is pooled, so look in the `sequence` column" * (self.names == ["pooled"])
            raise InputError(f"the fit has no series {str(unknown[0])!r}{pooled}")
        return [self.places[name] for name in dict.fromkeys(map(str, names))]

    def one(self, series: str | None) -> int:
        """The index of a series that has draws. A fit's only series needs no name."""
        if series is None and len(self.names) > 1:
            raise InputError(f"the fit has {len(self.names):,} series; name one")
        [index] = self.indices(series)
        if self.parameters(index) is None:
            raise InputError(f"series {self.names[index]!r} has no parameter draws")
        return index

    def shares(self, quantity: str) -> np.ndarray:
        """[series, count], from 0, which only a failed series has."""
        if quantity not in self._shares:
            draws = self.draws(quantity).reshape(-1, len(self.names))
            size = int(draws.max()) + 1
            totals = np.bincount((draws + size * np.arange(len(self.names))).ravel(), minlength=size * len(self.names))
            self._shares[quantity] = totals.reshape(-1, size) / len(draws)
        return self._shares[quantity]

    def matched(self, index: int, k_plus: int | None = None) -> Matched | None:
        """By default at the likeliest K+ that the stored draws have. None if they don't have the one asked for."""
        if (parameters := self.parameters(index)) is None:
            return None
        stored = np.unique(parameters.k_plus)
        if k_plus is None:
            k_plus = int(stored[np.bincount(self.k_plus(index).ravel())[stored].argmax()])
        if fields.whole("k_plus", k_plus, 1, MAX_STATES) not in stored:
            return None
        return match(parameters, self._observed_steps(index, parameters), self.emission, self.priors(index), k_plus)

    def _observed_steps(self, index: int, parameters: Parameters) -> np.ndarray:
        """Of each draw's visited states. The stored counts include the gaps, so a series with many gets new paths."""
        visited, data = parameters.visited(), self.data(index)
        if (seen := ~np.isnan(data.values).all(axis=1)).mean() >= 1 - FEW_GAPS:
            return visited.occupancy
        steps = np.zeros(len(visited.occupancy), np.int64)
        for _, drawn in self._replay([(data, index)], "cpu", fitted=True, paths=1):
            for part in drawn:
                states = starts_of(visited.k)[part.draws, None] + part.paths[:, seen]
                steps += np.bincount(states.ravel(), minlength=len(steps))
        return steps

    @staticmethod
    def check_found(found: int, wanted: int, k_plus: int | None) -> None:
        """Of the series asked for, `found` had draws to answer from."""
        if not found:
            raise InputError(
                f"no stored draw has {k_plus} visited states" if k_plus else "no parameter draws are stored"
            )
        if k_plus and found < wanted:
            say(f"{wanted - found:,} of {wanted:,} series have no stored draw with K+ = {k_plus}, and get no states.")

    def own_paths(self, indices: Iterable[int], backend: str) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        """Posterior paths through the fitted data. Each visits just the states that its draw's own path did."""
        pairs = ((self.data(index), index) for index in indices)
        return self._replay(pairs, backend, fitted=True, paths=PATHS)

    def new_paths(
        self, pairs: Iterable[tuple[Dataset, int]], backend: str, paths: int
    ) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        """Paths through other data, which may enter the states that the fit left empty."""
        return self._replay(pairs, backend, fitted=False, paths=paths)

    def log_likelihoods(self, index: int) -> np.ndarray:
        """Of a series' stored draws with the whole path summed out, as the sampler records it for uncut sequences."""
        pairs = [(self.data(index), index)]
        replayed = self._replay(pairs, "auto", fitted=False, paths=1, rounding=True)
        return np.concatenate(
            [[], *(part.log_likelihoods + case.log_offset for case, drawn in replayed for part in drawn)]
        )

    def _replay(
        self, pairs: Iterable[tuple[Dataset, int]], backend: str, fitted: bool, paths: int, rounding: bool = False
    ) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        if not (pairs := list(pairs)):
            return
        steps, depth = (
            sum(len(data.values) for data, _ in pairs),
            max(data.lengths.max() for data, _ in pairs),
        )
        large = backends.suits_gpu(steps * max(paths, self.settings.parameter_draws), depth * self.model.ordered)
        chosen = backends.choose(fields.choice("backend", backend, backends.BACKENDS), large=large)
        family = max((self.emission.specialise(data) for data, _ in pairs), key=lambda one: one.most_missing)
        series = (
            given for data, index in pairs if (given := self._given(data, index, fitted, paths, rounding or fitted))
        )
        for given, drawn in Replayer(chosen, family, self.model.ordered, self.settings.seed).replay(
            series, visit_all=fitted
        ):
            yield given.context, drawn

    def _given(self, data: Dataset, index: int, fitted: bool, paths: int, rounding: bool) -> Given | None:
        if (parameters := self.parameters(index)) is None:
            return None
        parameters, priors = parameters.visited() if fitted else parameters, dict[str, Any](self.priors(index))
        if not rounding:  # the rounding term keeps a fit from collapsing, but is no part of a predictive density
            priors["resolution"] = np.zeros(len(self.columns))
        try:
            features, log_offset = self.emission.observe(data, priors)
        except SeriesError as error:
            raise InputError(f"series {data.names[0]!r}: {error}") from None
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide, and then gets no density
            coefficients = self.emission.coefficients(parameters.emission, priors).astype(np.float32)
        copies, case = -(-paths // len(parameters.k)), Case(data, index, parameters, log_offset)
        return Given(data.names[0], features, data.lengths, parameters.k, coefficients, parameters.rows(), copies, case)
