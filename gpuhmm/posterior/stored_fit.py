"""What every answer starts from: a fit's model, and each series' draws, matched labels and paths."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpuhmm import backends, fields
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.data.conventions import Conventions
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.pairing import Pairing
from gpuhmm.errors import InputError, UndefinedError
from gpuhmm.families.emission import Context
from gpuhmm.migration.results import stored_conventions
from gpuhmm.models.model import Merging
from gpuhmm.posterior import naming
from gpuhmm.posterior.inferring import Case, Inferring, in_groups
from gpuhmm.posterior.relabel import LEAST_CLEAN, Matched, match
from gpuhmm.posterior.visits import Visits, find_visits, gap_count
from gpuhmm.regimes import Hierarchy, Subject, find_regimes, regime_variables
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.diagnostics import shares_of
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters
from gpuhmm.terminal import say
from gpuhmm.variables import Arrays

LEAST_REACHING = 0.1  # of the draws
Names = str | Sequence[str] | None


class StoredFit(Inferring):
    def __init__(self, tree: Tree, remerge: bool = False) -> None:
        """If `remerge`, the tree's config has another rule for the regimes than its stored labels were made by."""
        super().__init__(tree)
        self.reading: dict[str, Any] = json.loads(tree.attributes["reading"])
        self.places = {name: index for index, name in enumerate(self.names)}
        self._shares: dict[str, np.ndarray] = {}
        self._matching: dict[int, tuple[int | None, float]] = {}
        self._remerged: dict[int, Regimes] | None = {} if remerge else None
        self.merging = self.model.merging() if remerge or "regime" in tree.groups["parameters"] else None

    @cached_property
    def conventions(self) -> Conventions:
        return stored_conventions(self.tree.attributes, self.members, lambda: self.data(0))

    @cached_property
    def pairing(self) -> Pairing:
        layout = self.values("constant_data")
        owners = np.repeat(layout["series"], layout["sequence_count"])
        keys = self.conventions.members or list(zip(owners, layout["sequence_name"], strict=True))
        return Pairing(keys, self.reading, self.conventions)

    @cached_property
    def labelled_tree(self) -> Tree:
        """The tree, with the regimes that the answers give."""
        if self._remerged is None:
            return self.tree
        assert self.merging
        waiting = (index for index in range(len(self.names)) if index not in (self._remerged or ()))
        self._remerged |= {index: own.regimes for index, own in self.hierarchies(waiting, self.merging)}
        labels = regime_variables([self._remerged[index] for index in sorted(self._remerged)])
        return self.tree.with_variables("parameters", labels)

    def regimes(self, index: int, parameters: Parameters, k_plus: int | None = None) -> Regimes:
        """Which regime each state belongs to. If a K+ is asked for, each visited state is a regime of its own."""
        if k_plus is not None or not self.merging:
            each_alone = Regimes.blank(len(parameters.start), 0)
            each_alone.labels[parameters.occupancy > 0] = parameters.visited().model_states
            return each_alone
        if self._remerged is None:
            return self.stored_regimes(index)
        if index not in self._remerged:
            self._remerged |= {place: own.regimes for place, own in self.hierarchies([index], self.merging)}
        return self._remerged[index]

    def hierarchies(self, indices: Iterable[int], rule: Merging) -> Iterator[tuple[int, Hierarchy]]:
        """Merge these series' states afresh. Neighbouring series come back by family."""
        for group in in_groups(self.own_cases(indices)):
            steps = sum(len(case.data.values) * len(case.parameters.k) for case in group)
            depth = max(len(case.data.values) for case in group)
            backend = backends.choose("auto", large=backends.gpu_loads(steps, depth) >= 1)
            by_family = defaultdict(list)
            for case in group:
                by_family[self.encoder(case.place).specialise(case.data)].append(case)
            for family, cases in by_family.items():
                found = find_regimes(backend, family, map(self._subject, cases), rule)
                yield from zip((case.place for case in cases), found, strict=True)

    def _subject(self, case: Case) -> Subject:
        index = case.place
        whole = self.required_parameters(index)
        return Subject.of(
            self.encoder(index), self.encoded(index), self.windows(case).lengths, whole, self.priors(index)
        )

    @cached_property
    def members(self) -> list[str]:
        """The names of a pooled fit's sequences."""
        return list(self.values("constant_data")["sequence_name"]) if self.names == ["pooled"] else []

    def indices(self, series: Names) -> list[int]:
        """The places of the named series. In a pooled fit, the name of any member gives the pooled series."""
        names: Any = self.names if series is None else series if np.ndim(series) else [series]
        if not len(names):
            raise InputError("no series was named; leave `series` out for all")
        if unknown := [name for name in map(str, names) if name not in self.places and name not in self._member_places]:
            raise InputError(f"the fit has no series {unknown[0]!r}")
        return list(dict.fromkeys(self.places.get(name, 0) for name in map(str, names)))

    @cached_property
    def _member_places(self) -> dict[str, list[int]]:
        """The sequences of a pooled fit that each name stands for: one's own, or that of the series it came from."""
        found: dict[str, list[int]] = {}
        for place, member in enumerate(self.members):
            for name in {member, member.rpartition("/")[0]}:
                found.setdefault(name, []).append(place)
        return found

    def shown_steps(self, index: int, series: Names) -> np.ndarray | slice:
        """A series' steps, less those of any members of a pooled one that weren't named."""
        if series is None or not self.members or "pooled" in (names := np.ravel(np.array(series, object))):
            return slice(None)
        named = np.zeros(len(self.members), bool)
        named[[place for name in names for place in self._member_places.get(str(name), [])]] = True
        return np.repeat(named, self.data(index).lengths)

    def chosen(self, index: int, series: Names) -> Dataset:
        """The data at those steps."""
        steps = self.shown_steps(index, series)
        return self.data(index) if isinstance(steps, slice) else self.data(index).where(steps)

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

    def reported_counts(self, shares: np.ndarray) -> np.ndarray:
        """From [..., count]: the likeliest number of regimes, or the one asked for if enough of the draws reach it."""
        asked = self.merging.regimes if self.merging else None
        if not asked or asked >= shares.shape[-1]:
            return shares.argmax(axis=-1)
        return np.where(shares[..., asked] >= LEAST_REACHING * shares.sum(axis=-1), asked, shares.argmax(axis=-1))

    def _regime_counts(self) -> np.ndarray:
        """[draw, series]."""
        if self.transitions.keeps_states:
            return self.draws("k")
        if not self.merging or not (k := self.tree.groups["parameters"]["k"].values.astype(np.int64)).size:
            return self.draws("k_plus")
        labels = self.labelled_tree.groups["parameters"]["regime"].values
        counts = np.zeros_like(k)
        counts[k > 0] = Regimes(labels, labels, labels).counts(k[k > 0])
        return counts.reshape(len(k), -1).T

    def matched(self, index: int, k_plus: int | None = None) -> Matched | None:
        """The regimes, at their likeliest number; or the states at this K+, if the stored draws have it."""
        return self.remembered(index, ("matched", k_plus), partial(self._match, index, k_plus))

    def matching(self, index: int) -> tuple[int | None, float]:
        """How many of a series' regimes are rare, and the share of its draws that match cleanly."""
        if index not in self._matching:
            self.matched(index)
        return self._matching.get(index, (None, np.nan))

    def _match(self, index: int, k_plus: int | None) -> Matched | None:
        if (parameters := self.parameters(index)) is None:
            return None
        regimes = self.regimes(index, parameters, k_plus)
        often = np.bincount(regimes.counts(parameters.k))
        if k_plus is None and not self.merging and np.count_nonzero(often) > 1:
            often = (often > 0) * np.bincount(self.k_plus(index).ravel())[: len(often)]
        if k_plus is not None and not often[fields.whole("k_plus", k_plus, 1, MAX_STATES) :][:1].any():
            return None
        matching = partial(
            match,
            parameters,
            regimes,
            self.emission(index),
            self.priors(index),
            k_plus or int(self.reported_counts(often)),
            gap_count(self.view(index)),
            lambda: self.visits(index).observed,
        )
        found = self._with_numbers(index, matching)
        if k_plus is None and (anchors := self.anchors[index]):
            found = naming.by_anchors(found, anchors, self.profiles(index, found), self.transitions.labels.numbered)
        if k_plus is None:
            self._matching[index] = found.rare.sum(), found.clean_share
        return found

    def _with_numbers(self, index: int, matching: Callable[[bool], Matched]) -> Matched:
        """Given values may not tell the states apart, and then a number is no guide to which regime is which."""
        labels = self.encoder(index).labels
        may_switch = self.transitions.given.keeps_states and not self.emission(index).is_given
        if labels and may_switch and not labels.names and (found := matching(False)).clean_share >= LEAST_CLEAN:
            return naming.by_usual_number(found)
        found = matching(True)
        return naming.by_number(found, () if self.transitions.labels.numbered else labels.names) if labels else found

    @cached_property
    def anchors(self) -> np.ndarray:
        """Each series' text for `naming.by_anchors`, or none."""
        return self.values("constant_data").get("anchors", np.full(len(self.names), "", object))

    def profiles(self, index: int, matched: Matched) -> Arrays:
        """What each regime is like, in terms that don't depend on the family."""
        found = matched.parameters(self.moments(index, matched.visited))
        if "probability" in matched.visited.emission:
            found["probability"] = matched.average(matched.visited.emission["probability"])
        return {name: np.median(values, axis=0).reshape(matched.count, -1) for name, values in found.items()}

    def moments(self, index: int, visited: Parameters) -> Arrays:
        """Each state's level and spread, unless they need a user's code that isn't there."""
        if examples := self.examples(index, visited):
            return {"level": examples.levels, "spread": examples.spreads}
        with suppress(UndefinedError), np.errstate(all="ignore"):
            levels = self.levels(index, visited)
            return {"level": levels, "spread": self.emission(index).spreads(visited.emission, self.priors(index))}
        return {}

    def visits(self, index: int) -> Visits:
        return self.remembered(index, "visits", lambda: find_visits(self, [index])[index])

    def prepare_visits(self, indices: Iterable[int]) -> None:
        """Find these series' visits together, which is quicker than one at a time."""
        for index, visits in find_visits(self, indices).items():
            self.remembered(index, "visits", partial(Visits._make, visits))

    def levels(self, index: int, visited: Parameters) -> np.ndarray:
        """[visited state, column]: its mean, or with terms, its mean prediction over its steps."""
        if not self.emission(index).has_context:
            count = len(visited.start)
            return self.means(index, visited)(np.arange(count), Context.none(count, len(self.columns)))
        if (levels := self.visits(index).levels) is None:
            raise UndefinedError("a level with terms needs the family's density")
        return levels

    @staticmethod
    def check_found(found: int, wanted: int, k_plus: int | None) -> None:
        """Of the series asked for, `found` had draws to answer from."""
        if not found:
            raise InputError(
                f"no stored draw has {k_plus} visited states" if k_plus else "no parameter draws are stored"
            )
        if k_plus and found < wanted:
            say(f"{wanted - found:,} of {wanted:,} series have no stored draw with K+ = {k_plus}, and get no states.")
