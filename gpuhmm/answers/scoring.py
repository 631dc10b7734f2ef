"""How well a fit predicts new data, a step at a time. `docs/method.md` explains the estimate.

The stored draws are weighted by the new steps so far. Once few of them carry the weight, or a step needs a state that
none of them has, the sampler goes on from them with those steps added, under the same priors, and gives fresh draws.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gpuhmm import fields
from gpuhmm.answers.new_data import New, with_any
from gpuhmm.answers.new_state import entering
from gpuhmm.answers.refitting import Refit, prior_densities, refit
from gpuhmm.answers.source import GROUP, Case, Source
from gpuhmm.answers.states import keys_of
from gpuhmm.data.dataset import starts_of
from gpuhmm.inference.filtering import Filter

LEAST_SHARE = 0.25  # of the draws, that must be effective
LEAST_DRAWS = 40  # with fewer, the stored ones are taken as they are
MISSED = np.log(3)  # by which a new state must beat the draws' own estimate


class _Scores:
    """Of one new series."""

    def __init__(self, source: Source, new: New, adapt: bool) -> None:
        assert new.place is not None and (parameters := source.parameters(new.place))
        self._source, self._extended = source, new.extended(source)
        self.case, self._next = Case(self._extended.data, new.place, parameters, fitted=False), 0
        self._adapt, self._entered = adapt and len(parameters.k) >= LEAST_DRAWS, False
        self._usual = parameters.log_likelihood.mean() / max(
            source.emission(new.place).observed(source.data(new.place)).sum(), 1
        )
        self.seen = source.emission(new.place).observed(self.case.data)[self._steps]
        self._scores, self.effective, self.refits = np.full(len(self.case.data.times), np.nan), np.inf, 0

    @cached_property
    def _steps(self) -> np.ndarray:
        """Of the new data's rows, in the extended series."""
        steps = np.flatnonzero(self._extended.sources >= 0)
        return steps[np.argsort(self._extended.sources[steps])]

    @property
    def scores(self) -> np.ndarray:
        return np.where(self.seen, self._scores[self._steps], 0)  # and not the filter's rounding error

    def so_far(self) -> Refit:
        (data, origins, _), steps = self._extended, np.arange(len(self._scores))
        kept = (origins >= 0) | (steps < self._next)
        return Refit(
            self.case._replace(data=data.where(kept)),
            origins[kept],
            kept[: self._next].sum() - 1 if self._entered else None,
        )

    def advance(self) -> bool:
        """Score the steps that the present draws can. Returns whether any are left."""
        data, parameters = self.case.data, self.case.parameters
        wanted = (self._extended.sources >= 0) & (np.arange(len(data.times)) >= self._next)
        steps = np.flatnonzero(kept := with_any(data, wanted))
        observed, offsets = self._source.observed(case := self.case._replace(data=data.where(kept)))
        forward, count = Filter(observed, parameters), len(parameters.k)
        from_states, from_start = entering(self._source.model, parameters, len(self._source.data(case.place).lengths))
        leaving, logs, before = forward.weights(from_states[:, None] / count), np.zeros((1, count)), np.zeros(1)
        for part in forward.run():
            chances, before = np.split(np.append(before, part.probabilities @ leaving), [-1])
            chances[np.isin(np.arange(len(offsets))[part.steps], starts_of(case.data.lengths))] = from_start
            own = np.flatnonzero(wanted[steps[part.steps]])
            logs = np.cumsum(np.vstack([logs[-1:], part.scores[own]]), axis=0)
            totals, places = logsumexp(logs, axis=1), part.steps.start + own
            with np.errstate(invalid="ignore", divide="ignore"):  # the data may be impossible under every draw
                scores = np.nan_to_num(np.diff(totals), nan=-np.inf, neginf=-np.inf) + offsets[places]
                effective = np.nan_to_num(np.exp(2 * totals - logsumexp(2 * logs, axis=1))[1:])
                entries = np.log(chances[own])
            stop = self._stop(
                effective < LEAST_SHARE * count, scores, entries, observed.features[places], offsets[places]
            )
            self._scores[steps[places[:stop]]] = scores[:stop]
            self.effective = min(self.effective, effective[:stop].min(initial=count))
            if stop is not None:
                self._next = steps[places[stop - 1]] + 1
                return bool(wanted[self._next :].any())
        return False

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
            anew = (
                entries[doubtful] + offsets[doubtful] + prior_densities(self._source, self.so_far(), features[doubtful])
            )
            for step, score in zip(doubtful, anew, strict=True):
                if score > scores[step] + MISSED:
                    scores[step], self._entered = np.logaddexp(scores[step], score), True
                    return int(step) + 1
        return stop


def _scored(source: Source, news: list[New], backend: str, adapt: bool) -> list[_Scores | None]:
    every = [None if new.place is None else _Scores(source, new, adapt) for new in news]
    waiting = [one for one in every if one]
    while waiting := [one for one in waiting if one.advance()]:
        pairs = list(zip(waiting, refit(source, [one.so_far() for one in waiting], backend), strict=True))
        for one, parameters in pairs:
            one.case, one.refits = one.case._replace(parameters=parameters or one.case.parameters), one.refits + 1
        waiting = [one for one, parameters in pairs if parameters]
    return every


def score(source: Source, news: list[New], by: str, backend: str, adapt: bool) -> pd.DataFrame:
    """A series that wasn't fitted has blanks."""
    fields.choice("by", by, ("series", "sequence", "step"))
    scores, seen, figures = [], [], []
    for first in range(0, len(news), GROUP):
        for new, one in zip(group := news[first : first + GROUP], _scored(source, group, backend, adapt), strict=True):
            scores.append(one.scores if one else np.full(len(new.data.times), np.nan))
            seen.append(one.seen if one else ~np.isnan(new.data.values).all(axis=1))
            figures.append((one.effective, one.refits) if one else (np.nan, 0))
    every, steps, observed = [new.data for new in news], np.concatenate(scores), np.concatenate(seen)
    table = pd.DataFrame(keys_of(every))
    if by == "step":
        return table.assign(log_likelihood=steps, observed=observed)
    firsts = starts_of(np.concatenate([data.lengths if by == "sequence" else data.series_lengths for data in every]))
    table = table.iloc[firsts, : 1 + (by == "sequence")].astype(str).reset_index(drop=True)
    counts, totals = np.add.reduceat(observed, firsts, dtype=np.int64), np.add.reduceat(steps, firsts)
    table = table.assign(
        observations=counts, log_likelihood=totals, per_observation=totals / np.where(counts, counts, np.nan)
    )
    return table if by == "sequence" else table.join(pd.DataFrame(figures, columns=["effective_draws", "refits"]))
