"""What every answer starts from: a fit's model, and each series' draws, matched labels and paths."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from gpuhmm import backends, config, fields
from gpuhmm.answers import naming
from gpuhmm.answers.relabel import Matched, match
from gpuhmm.answers.stored import Stored
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.errors import InputError, UndefinedError
from gpuhmm.families.emission import Arrays, Context, Emission, SeriesError
from gpuhmm.inference.filtering import Observed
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
GROUP = 256  # series whose draws are held at a time
FEW_GAPS = 0.02  # of the steps: so few move an occupancy by less than the noise of drawing new paths would


class Case(NamedTuple):
    """One series' data, under the draws of a fitted series."""

    data: Dataset
    place: int  # of the fitted series
    parameters: Parameters
    fitted: bool = True  # whether it is the fitted data; other data may enter the states that the fit left empty


class Source(Stored):
    def __init__(self, tree: Tree, merging: Merging | None = None) -> None:
        """`merging` replaces the fit's own."""
        super().__init__(tree)
        self.config: config.Config = json.loads(tree.attributes["config"])
        self.reading: dict[str, Any] = json.loads(tree.attributes["reading"])
        self.model, self.settings = config.build(self.config)
        self.switching = self.model.switching()
        self.names: list[str] = list(tree.groups["constant_data"]["series"].values)
        self.places = {name: index for index, name in enumerate(self.names)}
        self._shares: dict[str, np.ndarray] = {}
        self._matched: tuple[Any, Matched | None] = None, None
        self._matching: dict[int, tuple[int | None, float]] = {}
        self._emissions: dict[str, Emission] = {}
        self._remerged: dict[int, Regimes] | None = {} if merging else None
        self.merging = merging or (self.model.merging() if "regime" in tree.groups["parameters"] else None)

    @cached_property
    def choices(self) -> np.ndarray:
        """Each series' family, where `auto` chose it."""
        return self.values("constant_data").get("family", np.full(len(self.names), "", object))

    def emission(self, index: int) -> Emission:
        if (choice := self.choices[index]) not in self._emissions:
            self._emissions[choice] = self.model.emission_for(self.outline, choice)
        return self._emissions[choice]

    def parameters(self, index: int) -> Parameters | None:
        """Where every state belongs in the answers, each counts as visited."""
        if (found := super().parameters(index)) and self.switching.keeps_states:
            return replace(found, occupancy=np.maximum(found.occupancy, 1e-9))
        return found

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

    @cached_property
    def members(self) -> list[str]:
        """The names of a pooled fit's sequences."""
        return list(self.values("constant_data")["sequence_name"]) if self.names == ["pooled"] else []

    def indices(self, series: Names) -> list[int]:
        """A pooled fit's members all stand for it."""
        names: Any = self.names if series is None else series if np.ndim(series) else [series]
        if not len(names):
            raise InputError("no series was named; leave `series` out for all")
        if unknown := [name for name in map(str, names) if name not in self.places and not self._members(name)]:
            raise InputError(f"the fit has no series {unknown[0]!r}")
        return list(dict.fromkeys(self.places.get(name, 0) for name in map(str, names)))

    def _members(self, name: str) -> list[str]:
        return [member for member in self.members if name in (member, member.rpartition("/")[0])]

    def chosen(self, index: int, series: Names) -> Dataset:
        """A series' data, less any members of a pooled one that weren't named."""
        data, names = self.data(index), np.ravel(np.array(series, object))
        if series is None or not self.members or "pooled" in names:
            return data
        wanted = [member for name in names for member in self._members(str(name))]
        return data.where(np.repeat(np.isin(self.members, wanted), data.lengths))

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
        if self.switching.keeps_states:
            return self.draws("k")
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
        if self._matched[0] != (index, k_plus):
            self._matched = (index, k_plus), self._match(index, k_plus)
        return self._matched[1]

    def matching(self, index: int) -> tuple[int | None, float]:
        """How many of a series' regimes are rare, and the share of its draws that match cleanly."""
        if index not in self._matching:
            self._matching[index] = (
                (one.rare.sum(), one.clean_share) if (one := self.matched(index)) else (None, np.nan)
            )
        return self._matching[index]

    def _match(self, index: int, k_plus: int | None) -> Matched | None:
        if (parameters := self.parameters(index)) is None:
            return None
        regimes = self.regimes(index, parameters, k_plus)
        stored, often = np.unique(regimes.counts(parameters.k), return_counts=True)
        if k_plus is None:
            often = often if self.merging or len(stored) == 1 else np.bincount(self.k_plus(index).ravel())[stored]
        elif fields.whole("k_plus", k_plus, 1, MAX_STATES) not in stored:
            return None
        count, observed = k_plus or int(stored[often.argmax()]), self._observed_steps(index, parameters)
        found = match(parameters, regimes, observed, self.emission(index), self.priors(index), count)
        if "number" in parameters.emission:
            found = naming.by_number(found, () if self.switching.numbered else self.emission(index).names)
        if k_plus is None and (anchors := self.anchors[index]):
            found = naming.by_anchors(found, anchors, self.profiles(index, found), self.switching.numbered)
        return found

    @cached_property
    def anchors(self) -> np.ndarray:
        """Each series' text for `naming.by_anchors`, or none."""
        return self.values("constant_data").get("anchors", np.full(len(self.names), "", object))

    def profiles(self, index: int, matched: Matched) -> Arrays:
        """What each regime is like, in terms that don't depend on the family."""
        found = matched.parameters(self.moments(index, matched.visited))
        found |= (
            {"probability": matched.average(chances)}
            if (chances := matched.visited.emission.get("probability")) is not None
            else {}
        )
        return {name: np.median(values, axis=0).reshape(matched.count, -1) for name, values in found.items()}

    def moments(self, index: int, visited: Parameters) -> Arrays:
        """Each state's level and spread, unless they need a user's code that isn't there."""
        with suppress(UndefinedError), np.errstate(all="ignore"):
            return {
                "level": self.levels(index, visited),
                "spread": self.emission(index).spreads(visited.emission, self.priors(index)),
            }
        return {}

    def _observed_steps(self, index: int, parameters: Parameters) -> np.ndarray:
        """Of each draw's visited states. The stored counts include the gaps, so a series with many gets new paths."""
        visited, seen = parameters.visited(), ~np.isnan(self.data(index).values).all(axis=1)
        if seen.mean() < 1 - FEW_GAPS:
            with suppress(UndefinedError):
                return sum(np.bincount(path[seen], minlength=len(visited.start)) for path in self._one_path_each(index))  # type: ignore[return-value]
        return visited.occupancy

    def _one_path_each(self, index: int) -> Iterator[np.ndarray]:
        """For each draw, with the visited states numbered through all the draws."""
        for case, drawn in self.paths(self.own_cases([index]), "cpu", paths=1):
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

    def own_cases(self, indices: Iterable[int], draws: int | None = None) -> Iterator[Case]:
        """The fitted data under its visited states, in all the draws or in a few. A series with none is left out."""
        for index in indices:
            if parameters := self.parameters(index):
                chosen = parameters.select(parameters.spread(draws)) if draws else parameters
                yield Case(self.data(index), index, chosen.visited())

    def observed(self, case: Case) -> tuple[Observed, np.ndarray]:
        """Also returns each step's log offset."""
        emission, priors = self.emission(case.place), dict[str, Any](self.priors(case.place))
        if not case.fitted:  # the rounding term keeps a fit from collapsing, but is no part of a predictive density
            priors["resolution"] = np.zeros(len(self.columns))
        try:
            features, offsets = emission.observe(case.data, priors)
        except SeriesError as error:
            raise InputError(f"series {case.data.names[0]!r}: {error}") from None
        with np.errstate(all="ignore"):  # an empty state may be infinitely wide, and then gets no density
            coefficients = emission.coefficients(case.parameters.emission, priors).astype(np.float32)
        return Observed(
            emission.specialise(case.data), features, case.data.lengths, coefficients, self.switching.numbered
        ), offsets

    def paths(self, cases: Iterable[Case], backend: str, paths: int = PATHS) -> Iterator[tuple[Case, Iterator[Drawn]]]:
        """At least so many for each case. Through fitted data, each visits just the states that its draw's own did."""
        cases = iter(cases)
        while group := list(islice(cases, GROUP)):
            steps = sum(len(case.data.values) * max(paths, len(case.parameters.k)) for case in group)
            large = backends.suits_gpu(steps, max(case.data.lengths.max() for case in group) * self.model.ordered)
            chosen = backends.choose(fields.choice("backend", backend, backends.BACKENDS), large=large)
            for _, alike in groupby(group, lambda case: self.choices[case.place]):
                same = list(alike)
                family = max(
                    (self.emission(case.place).specialise(case.data) for case in same), key=lambda one: one.most_missing
                )
                replayer = Replayer(chosen, family, self.model.ordered, self.settings.seed)
                visit_all = same[0].fitted and not self.switching.keeps_states
                for given, drawn in replayer.replay((self._given(case, paths) for case in same), visit_all):
                    yield given.context, drawn

    def _given(self, case: Case, paths: int) -> Given:
        (_, features, lengths, coefficients, _), k = self.observed(case)[0], case.parameters.k
        return Given(
            case.data.names[0], features, lengths, k, coefficients, case.parameters.rows(), -(-paths // len(k)), case
        )
