"""How well a fit predicts new data, a step at a time. `docs/method.md` explains the estimate.

The stored draws are weighted by the new steps so far. Once few of them carry the weight, or a step needs a state that
none of them has, the sampler goes on from them with those steps added, under the same priors, and gives fresh draws.
"""

from functools import partial

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.new_data import New, with_any
from gpuhmm.answers.states import keys_of
from gpuhmm.backends.layout import FILTERED
from gpuhmm.data.dataset import starts_of
from gpuhmm.inference.queries import Found, Query
from gpuhmm.posterior.inferring import Case, share_of_group
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.ragged import in_batches
from gpuhmm.results.parameters import Parameters
from gpuhmm.workflows.new_state import entering
from gpuhmm.workflows.refitting import Refit, prior_densities, refit

LEAST_SHARE = 0.25  # of the draws, that must be effective
LEAST_DRAWS = 40  # with fewer, the stored ones are taken as they are
MISSED = np.log(3)  # by which a new state must beat the draws' own estimate
CHUNK = 512  # steps whose weights are worked out at a time


class _Scores:
    """The scores of one new series' steps, as far as they have been worked out.

    A window is scored at the step that completes it.
    """

    def __init__(self, stored: StoredFit, new: New, adapt: bool) -> None:
        self._stored = stored
        self._new = new
        case, steps = new.case(stored)
        self.case = stored.with_concentrations(case)
        self._parameters = stored.required_parameters(case.place)  # the latest draws, with every member's effects
        self._adapt = adapt and len(case.parameters.k) >= LEAST_DRAWS
        self._usual = stored.remembered(case.place, "usual score", partial(_usual_score, stored, case))
        self._entering = stored.remembered(case.place, "entering", self._find_entering)
        self._entered = False  # whether the last step scored needed a new state
        self._scored = 0  # of the new steps, which are taken in the extended series' order
        self._ranks = np.flatnonzero(stored.windows(case).completing[np.sort(steps)])  # of those that get a score
        self._wanted = np.sort(steps)[self._ranks]
        self._order = np.searchsorted(self._wanted, steps)  # of the new data's rows, among those
        self._scores = np.full(len(self._wanted), np.nan)
        self.seen = stored.emission(case.place).observed(case.data)[steps]
        self.effective = np.inf
        self.refits = 0

    @property
    def scores(self) -> np.ndarray:
        return np.where(self.seen, np.append(self._scores, 0)[self._order], 0)  # and not the filter's rounding error

    @property
    def unfinished(self) -> bool:
        return self._scored < len(self._scores)

    def go_on_from(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.case, _ = self._new.case(self._stored, parameters)
        self._entering = self._find_entering()

    def _find_entering(self) -> tuple[np.ndarray, float]:
        return entering(self._stored.model, self.case.parameters, len(self._stored.data(self.case.place).lengths))

    def so_far(self) -> Refit:
        """The whole fitted series, with the new steps that have been scored."""
        data, origins, sources = self._new.extended(self._stored)
        stop = np.flatnonzero(sources >= 0)[self._ranks[self._scored - 1]] + 1 if self._scored else 0
        kept = (origins >= 0) | (np.arange(len(origins)) < stop)
        entered = kept[:stop].sum() - 1 if self._entered else None
        case = self.case._replace(data=data.where(kept), parameters=self._parameters)
        return Refit(self._stored.with_own_members(case), entered)

    def query(self) -> Query:
        """The query for the steps that are left, with their sequences' history."""
        wanted = np.zeros(len(self.case.data.times), bool)
        wanted[self._wanted[self._scored :]] = True
        kept = with_any(self.case.data, wanted)
        case = self.case._replace(data=self.case.data.where(kept))
        places = np.flatnonzero(wanted[kept][self._stored.windows(case).lasts])
        terms = self._entering[0][:, None].astype(np.float32)
        return Query.at(self._stored.given(case), places)._replace(terms=terms, keeps_states=False)

    def advance(self, query: Query, found: Found) -> bool:
        """Score the steps that the present draws can. Returns whether any are left."""
        given = query.given
        count = len(given.k)
        chances = np.roll(found.sums[:, 1], 1) / count  # of entering a new state
        chances[starts_of(given.lengths)] = self._entering[1]
        features = given.features
        if given.members:  # a new state is tried under the members' mean effects
            [features] = given._replace(
                members=given.members._replace(effects=given.members.effects.mean(0)[None])
            ).rows_by_draw()
        logs = np.zeros((1, count))
        for first in range(0, len(query.kept), CHUNK):
            places = query.kept[first : first + CHUNK]
            logs = np.cumsum(np.vstack([logs[-1:], found.log_densities[first : first + CHUNK]]), axis=0)
            with np.errstate(invalid="ignore", divide="ignore"):  # the data may be impossible under every draw
                top = logs.max(axis=1, keepdims=True)
                weights = np.exp(logs - top)
                totals = weights.sum(axis=1)
                scores = np.diff(top[:, 0] + np.log(totals)) + given.offsets[places]
                scores[np.isnan(scores)] = -np.inf
                effective = np.fmax(totals**2 / (weights**2).sum(axis=1), 0)[1:]
                entries = np.log(chances[places])
            spent = effective < LEAST_SHARE * count
            stop = self._stop(spent, scores, entries, features[places], given.offsets[places])
            taken = scores[:stop]
            self._scores[self._scored :][: len(taken)] = taken
            self._scored += len(taken)
            self.effective = min(self.effective, effective[:stop].min(initial=count))
            if stop is not None:
                break
        return self.unfinished

    def _stop(
        self, spent: np.ndarray, scores: np.ndarray, entries: np.ndarray, features: np.ndarray, offsets: np.ndarray
    ) -> int | None:
        """How many of these steps to take before drawing again, if not all.

        One that needs a new state gets its score here.
        """
        if not self._adapt:
            return None
        stop = int(spent.argmax()) + 1 if spent.any() else None
        doubtful = np.flatnonzero((entries + self._usual + 1 > scores + MISSED)[:stop])
        self._entered = False
        if len(doubtful):
            densities = prior_densities(self._stored, self.so_far(), features[doubtful])
            anew = entries[doubtful] + offsets[doubtful] + densities
            for step, score in zip(doubtful, anew, strict=True):
                if score > scores[step] + MISSED:
                    scores[step] = np.logaddexp(scores[step], score)
                    self._entered = True
                    return int(step) + 1
        return stop


def _usual_score(stored: StoredFit, case: Case) -> float:
    """The mean log-likelihood of a fitted step."""
    steps = stored.emission(case.place).observed(stored.data(case.place)).sum()
    return case.parameters.log_likelihood.mean() / max(steps, 1)


def _scored(stored: StoredFit, news: list[New], backend: str, adapt: bool) -> list[_Scores | None]:
    every = [None if new.place is None else _Scores(stored, new, adapt) for new in news]
    waiting = {one.case.data.names[0]: one for one in every if one and one.unfinished}
    while waiting:
        results = stored.infer([one.query() for one in waiting.values()], FILTERED, backend)
        left = [one for query, found in results if (one := waiting[query.given.name]).advance(query, found)]
        waiting = {}
        for one, parameters in zip(left, refit(stored, [one.so_far() for one in left], backend), strict=True):
            one.refits += 1
            if parameters:
                one.go_on_from(parameters)
                waiting[one.case.data.names[0]] = one
    return every


def score(stored: StoredFit, news: list[New], by: str, backend: str, adapt: bool) -> pd.DataFrame:
    """The table of scores, in which a series that wasn't fitted has blanks."""
    fields.choice("by", by, ("series", "sequence", "step"))
    scores = []
    seen = []
    unseen = []
    figures = []
    for group in in_batches((new, share_of_group(len(new.data.times))) for new in news):
        for new, one in zip(group, _scored(stored, group, backend, adapt), strict=True):
            scores.append(one.scores if one else np.full(len(new.data.times), np.nan))
            seen.append(one.seen if one else ~np.isnan(new.data.values).all(axis=1))
            unseen.append(new.unseen.any(axis=1))
            figures.append((one.effective, one.refits) if one else (np.nan, 0))
    every = [new.data for new in news]
    blank = np.concatenate(unseen)
    steps = np.where(blank, 0, np.concatenate(scores))
    observed = np.concatenate(seen) & ~blank
    table = pd.DataFrame(keys_of(every))
    if by == "step":
        return table.assign(log_likelihood=np.where(blank, np.nan, steps), observed=observed)
    firsts = starts_of(np.concatenate([data.lengths if by == "sequence" else data.series_lengths for data in every]))
    table = table.iloc[firsts, : 1 + (by == "sequence")].astype(str).reset_index(drop=True)
    counts = np.add.reduceat(observed, firsts, dtype=np.int64)
    table["observations"] = counts
    table["log_likelihood"] = np.add.reduceat(steps, firsts)
    table["per_observation"] = table["log_likelihood"] / np.where(counts, counts, np.nan)
    return table if by == "sequence" else table.join(pd.DataFrame(figures, columns=["effective_draws", "refits"]))
