"""What every answer starts from: a fit's model, and each series' draws, matched labels and paths."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import backends, config, fields
from gpuhmm.answers.relabel import Matched, match
from gpuhmm.answers.stored import Stored
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.errors import InputError, UndefinedError
from gpuhmm.families import emission_for
from gpuhmm.families.emission import Context, Emission, SeriesError
from gpuhmm.inference.replay import Drawn, Given, Replayer
from gpuhmm.models.model import Merging
from gpuhmm.regimes import find_regimes
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.diagnostics import shares_of
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters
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
    def __init__(self, tree: Tree, merging: Merging | None = None) -> None:
        """`merging` replaces the fit's own."""
        super().__init__(tree)
        self.config: config.Config = json.loads(tree.attributes["config"])
        self.reading: dict[str, Any] = json.loads(tree.attributes["reading"])
        self.model, self.settings = config.build(self.config)
        self.names: list[str] = list(tree.groups["constant_data"]["series"].values)
        self.places = {name: index for index, name in enumerate(self.names)}
        self._shares: dict[str, np.ndarray] = {}
        self._emissions: dict[str, Emission] = {}
        self._remerged: dict[int, Regimes] | None = {} if merging else None
        self.merging = merging or (self.model.merging() if "regime" in tree.groups["parameters"] else None)

    @cached_property
    def choices(self) -> np.ndarray:
        """Each series' family, where `auto` chose it."""
        return self.values("constant_data").get("family", np.full(len(self.names), "", object))

    def emission(self, index: int) -> Emission:
        if (choice := self.choices[index]) not in self._emissions:
            self._emissions[choice] = emission_for(self.model.emission, self.outline, choice)
        return self._emissions[choice]

    def regimes(self, index: int, parameters: Parameters, k_plus: int | None = None) -> Regimes:
        """Asking for a K+ leaves the states unmerged."""
        if k_plus is not None or not self.merging:
            labels = np.full(len(parameters.start), -1)
            labels[parameters.occupancy > 0] = ranges(0 * parameters.k_plus, parameters.k_plus)
            return Regimes(labels, np.zeros((len(labels), 0)))
        if self._remerged is None:
            return self.stored_regimes(index)
        if index not in self._remerged:
            self._remerged[index] = find_regimes(
                self.data(index), self.emission(index), self.priors(index), parameters, self.merging
            )
        return self._remerged[index]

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
        """[series, count], from 0, which only a series with no draws has."""
        if quantity not in self._shares:
            draws = self._regime_counts() if quantity == "regimes" else self.draws(quantity)
            self._shares[quantity] = shares_of(draws.reshape(-1, len(self.names)).T, int(draws.max()) + 1)
        return self._shares[quantity]

    def _regime_counts(self) -> np.ndarray:
        """[draw, series]."""
        if not self.merging or not (k := self._tree.groups["parameters"]["k"].values.astype(np.int64)).size:
            return self.draws("k_plus")
        if self._remerged is None:
            labels = self._tree.groups["parameters"]["regime"].values
        else:
            each = ((index, self.parameters(index)) for index in range(len(self.names)))
            labels = np.concatenate([self.regimes(index, own).labels for index, own in each if own])
        counts = np.zeros_like(k)
        counts[k > 0] = Regimes(labels, labels).counts(k[k > 0])
        return counts.reshape(len(k), -1).T

    def matched(self, index: int, k_plus: int | None = None) -> Matched | None:
        """The regimes, at their likeliest number; or the states at this K+, if the stored draws have it."""
        if (parameters := self.parameters(index)) is None:
            return None
        regimes = self.regimes(index, parameters, k_plus)
        stored, often = np.unique(regimes.counts(parameters.k), return_counts=True)
        if k_plus is None:
            often = often if self.merging else np.bincount(self.k_plus(index).ravel())[stored]
        elif fields.whole("k_plus", k_plus, 1, MAX_STATES) not in stored:
            return None
        count, observed = k_plus or int(stored[often.argmax()]), self._observed_steps(index, parameters)
        return match(parameters, regimes, observed, self.emission(index), self.priors(index), count)

    def _observed_steps(self, index: int, parameters: Parameters) -> np.ndarray:
        """Of each draw's visited states. The stored counts include the gaps, so a series with many gets new paths."""
        visited, seen = parameters.visited(), ~np.isnan(self.data(index).values).all(axis=1)
        if seen.mean() < 1 - FEW_GAPS:
            with suppress(UndefinedError):
                return sum(np.bincount(path[seen], minlength=len(visited.start)) for path in self._one_path_each(index))  # type: ignore[return-value]
        return visited.occupancy

    def _one_path_each(self, index: int) -> Iterator[np.ndarray]:
        """For each draw, with the visited states numbered through all the draws."""
        for case, drawn in self._replay([(self.data(index), index)], "cpu", fitted=True, paths=1):
            for part in drawn:
                yield from starts_of(case.parameters.k)[part.draws, None] + part.paths

    def levels(self, index: int, visited: Parameters) -> np.ndarray:
        """[visited state, column]: its mean, or with terms, its mean prediction over its steps."""
        emission, count, data = self.emission(index), len(visited.start), self.data(index)
        mean = emission.predictive(visited.emission, self.priors(index)).mean
        if not emission.has_context:
            return mean(np.arange(count), Context.none(count, len(self.columns)))
        context, sums, steps = (
            Context.of(data, emission.lags),
            np.zeros((count, len(self.columns)), complex),
            np.zeros((count, len(self.columns))),
        )
        usual = np.nanmean(data.values, axis=0)
        for path in self._one_path_each(index):
            means = mean(path, context)
            for column, own in enumerate(means.T):
                states, own = path[np.isfinite(own)], own[np.isfinite(own)]
                steps[:, column] += np.bincount(states, minlength=count)
                for unit, part in ((1, np.cos(own)), (1j, np.sin(own))) if column in emission.angles else ((1, own),):
                    sums[:, column] += unit * np.bincount(states, part, count)
        found = np.where(steps > 0, sums.real / np.maximum(steps, 1), np.where(steps.any(axis=0), usual, np.nan))
        found[:, emission.angles] = np.angle(sums[:, emission.angles])
        return found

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
        for _, alike in groupby(pairs, lambda pair: self.choices[pair[1]]):
            same = list(alike)
            family = max(
                (self.emission(index).specialise(data) for data, index in same), key=lambda one: one.most_missing
            )
            series = (
                given for data, index in same if (given := self._given(data, index, fitted, paths, rounding or fitted))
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
            features, log_offset = self.emission(index).observe(data, priors)
        except SeriesError as error:
            raise InputError(f"series {data.names[0]!r}: {error}") from None
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide, and then gets no density
            coefficients = self.emission(index).coefficients(parameters.emission, priors).astype(np.float32)
        copies, case = -(-paths // len(parameters.k)), Case(data, index, parameters, log_offset)
        return Given(data.names[0], features, data.lengths, parameters.k, coefficients, parameters.rows(), copies, case)
