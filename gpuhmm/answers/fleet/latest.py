"""Each series' or member's regime at its last step, and how surprising its last value is."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.members import member_names
from gpuhmm.answers.regimes import between
from gpuhmm.answers.residuals import LEAST_TAIL, probability_bounds
from gpuhmm.answers.states import likeliest_states
from gpuhmm.answers.timeline import Asked, timelines
from gpuhmm.backends.layout import FILTERED, PREDICTED
from gpuhmm.data.dataset import starts_of
from gpuhmm.families.emission import Context, Predictive
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.inference.queries import Query
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.naming import state_column
from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.transitions.durations import stages_left, survival

DRAWS = 64  # that a forecast is averaged over
SIMULATED = 4000  # values, where the family has no distribution function
LEAST_SHARE = 0.25  # of the draws, that must be effective once they are weighted to forget a value
RARE = 2.0  # a surprise, which a value in such a state exceeds in all but the shortest series
FEW_STEPS = 5  # a state with no more may be there only for the last value


def last_sequences(stored: StoredFit, index: int) -> np.ndarray:
    """The place of each member's last sequence."""
    if stored.members:
        return np.array([max(own.values()) for own in stored.pairing.sequences.values()])
    return np.arange(len(stored.data(index).lengths))


def regimes_now(
    stored: StoredFit, cases: list[Case], within: int, backend: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each series' place, and its columns of the table."""
    fields.whole("within", within, 1, 10**9)
    asked = Asked(backend=backend, levels=False)
    givens = map(stored.given, cases if stored.transitions.durations.are_learned else [])
    ends = stored.infer((Query.at(given, np.cumsum(given.lengths) - 1) for given in givens), FILTERED, backend)
    phases = {query.given.context.place: found.probabilities for query, found in ends}
    for case, (probabilities, *_) in timelines(stored, cases, asked):
        data = case.data
        matched = stored.matched(case.place)
        assert matched
        states = likeliest_states(stored, case, probabilities, asked)
        sequences = last_sequences(stored, case.place)
        lasts = data.sequence_ends[sequences + 1] - 1
        starts = np.union1d(starts_of(data.lengths), 1 + np.flatnonzero(np.diff(states)))
        steps = within / stored.emission(case.place).width
        if case.place in phases:
            staying = _staying_on(matched, phases[case.place][sequences], states[lasts], steps)
        else:
            staying = (_stays(stored, case, matched, lasts)[np.arange(len(lasts)), :, states[lasts]] ** steps).mean(1)
        columns = {
            "state": [matched.names[state] for state in states[lasts]],
            "prob": probabilities[lasts, states[lasts]].round(4),
            "since": data.times[starts[np.searchsorted(starts, lasts, "right") - 1]],
            "leave_prob": (1 - staying).round(4),
        }
        yield case.place, columns


def keys_of(stored: StoredFit, index: int) -> dict[str, Any]:
    """The columns that need no draws."""
    data = stored.data(index)
    sequences = last_sequences(stored, index)
    values = _last_among(stored, index, ~np.isnan(data.values).all(axis=1))
    return {
        "series": member_names(stored, 0) if stored.members else data.names * len(sequences),
        "sequence": [data.sequence_names[place] for place in sequences],
        "time": data.times[data.sequence_ends[sequences + 1] - 1],
        "last_seen": data.times[values],
        "has_value": values >= 0,
        "has_draws": np.full(len(sequences), stored.parameters(index) is not None),
    }


def _stays(stored: StoredFit, case: Case, matched: Matched, steps: np.ndarray) -> np.ndarray:
    """[step, draw, regime]: the probability of staying, if the covariates stay as they are at these steps."""
    if stored.transitions.is_driven:
        rows = stored.transition_matrices(case.place, case.parameters, case.data.covariate_values[steps])
        return np.einsum("diis->sdi", between(matched, rows.T.reshape(-1, matched.count, len(steps))))
    transitions = matched.transitions()
    stays = matched.total(matched.visited.start) if transitions is None else np.einsum("dii->di", transitions)
    return np.broadcast_to(stays, (len(steps), *stays.shape))


def _staying_on(matched: Matched, phases: np.ndarray, regimes: np.ndarray, steps: float) -> np.ndarray:
    """The probability that each visit lasts so many more steps, from its phases' probabilities as [visit, phase]."""
    states = matched.visited.states
    chances = survival(stages_left(matched.visited.model_states), states["dwell_shape"] / states["dwell_mean"], steps)
    weights = phases * (matched.labels == regimes[:, None])
    return weights @ chances / weights.sum(axis=1)


def table_of(
    stored: StoredFit, keys: list[dict[str, Any]], figures: list[dict[str, Any]], series: Names
) -> pd.DataFrame:
    """From each series' columns. One with no draws or no values keeps its row, with blanks."""
    stored.check_found(len(figures), 0, None)
    names: dict[Any, int] = {}
    codes = np.array([names.setdefault(state, len(names)) for own in figures for state in own["state"]])
    table, found = (
        pd.DataFrame({name: np.concatenate([own[name] for own in rows]) for name in rows[0]})
        for rows in (keys, figures)
    )
    found["state"] = state_column(codes, list(names))
    found.index = np.flatnonzero(table.pop("has_draws"))
    has_value = table.pop("has_value")
    table = table.join(found[has_value[found.index]]).assign(last_seen=table["last_seen"].where(has_value))
    if stored.members:
        table = table[table["sequence"].isin(stored.chosen(0, series).sequence_names)].reset_index(drop=True)
    return table


class Surprises(NamedTuple):
    values: np.ndarray  # [member]
    steps: np.ndarray  # [member]: its last step that has a value, or −1
    is_sure: bool  # whether weights could make the draws forget those values


def surprises(stored: StoredFit, cases: list[Case], have_seen: bool, backend: str) -> Iterator[tuple[int, Surprises]]:
    """Draws that `have_seen` the last values are weighted by the reciprocal of their density, to forget them."""
    lasts = {case.place: _last_values(stored, case) for case in cases}
    few = (case.under(case.parameters.spread(DRAWS)) if have_seen else case for case in cases)
    givens = (stored.given(case._replace(fitted=False)) for case in few)
    queries = (Query.at(given, _in_windows(stored, given.context, lasts[given.context.place])) for given in givens)
    for query, found in stored.infer(queries, PREDICTED, backend):
        case = query.given.context
        steps = lasts[case.place]
        weights = np.ones(found.log_densities.shape)
        if have_seen:
            weights = np.exp(found.log_densities.min(axis=1, keepdims=True) - found.log_densities.astype(float))
        chances = found.probabilities * np.repeat(weights, case.parameters.k, axis=1)
        values = np.full(len(steps), np.nan)
        values[steps >= 0] = -np.log(_tails(stored, case, query.kept, chances / chances.sum(axis=1, keepdims=True)))
        yield case.place, Surprises(values + 0, steps, not have_seen or _can_forget(case, weights, values))


def _last_values(stored: StoredFit, case: Case) -> np.ndarray:
    """Each member's last whole window; or its last value, unless that lacks the lags or covariates for a forecast."""
    emission = stored.emission(case.place)
    lasts = _last_among(stored, case.place, emission.observed(case.data))
    is_last = lasts == _last_among(stored, case.place, ~np.isnan(case.data.values).all(axis=1))
    return np.where(is_last | (emission.width > 1), lasts, -1)


def _last_among(stored: StoredFit, index: int, steps: np.ndarray) -> np.ndarray:
    """Of the steps in this mask, the last in each member's last sequence, or −1."""
    sequences = last_sequences(stored, index)
    ends = stored.data(index).sequence_ends
    places = np.append(-1, np.flatnonzero(steps))
    lasts = places[np.searchsorted(places, ends[sequences + 1]) - 1]
    return np.where(lasts >= ends[sequences], lasts, -1)


def _in_windows(stored: StoredFit, case: Case, steps: np.ndarray) -> np.ndarray:
    return np.searchsorted(stored.windows(case).lasts, steps[steps >= 0])


def _can_forget(case: Case, weights: np.ndarray, surprises: np.ndarray) -> bool:
    """They can't if few of them would be left, or if a rare value may have a state that is there only for it."""
    parameters = case.parameters
    gaps = np.isnan(case.data.values).all(axis=1).sum()  # any state may have taken them
    effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
    is_small = (parameters.occupancy > 0) & (parameters.occupancy <= FEW_STEPS + gaps)
    have_small = np.logical_or.reduceat(is_small, starts_of(parameters.k)).mean() > 0.5
    return bool((effective >= LEAST_SHARE * len(parameters.k)).all() and not (have_small and (surprises > RARE).any()))


def _tails(stored: StoredFit, case: Case, steps: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The chance of a value as far out in either direction, in any of the columns. `chances` is [step, state]."""
    view = stored.view(case.place)
    emission = stored.emission(case.place)
    predictive = stored.predictive(case.place, case.parameters)
    context = Context.of(view, emission.lags).at(steps)
    values = view.values[steps]
    with np.errstate(all="ignore"):
        below, up_to = probability_bounds(stored, case.place, predictive, chances, context, values)
        tails = np.clip(2 * np.minimum(up_to, 1 - below), 2 * LEAST_TAIL, 1)
        tails[:, emission.angles] = np.nan
        random = stored.generator(case.data.names[0])
        for row in np.flatnonzero((np.isnan(tails) & ~np.isnan(values)).any(axis=1)):
            own = _simulated_tails(
                predictive, chances[row], context.at(np.full(SIMULATED, row)), values[row], emission.angles, random
            )
            tails[row] = np.where(np.isnan(tails[row]) & ~np.isnan(values[row]), own, tails[row])
    return -np.expm1((~np.isnan(tails)).sum(axis=1) * np.log1p(-np.minimum(np.nanmin(tails, axis=1), 1 - LEAST_TAIL)))


def _simulated_tails(
    predictive: Predictive,
    chances: np.ndarray,
    context: Context,
    values: np.ndarray,
    angles: list[int],
    random: np.random.Generator,
) -> np.ndarray:
    """For each column. A symbol is as far out as it is rare, and an angle as it is far from the mean."""
    drawn = np.vstack([predictive.draw(random.choice(len(chances), SIMULATED, p=chances), context, random), values])
    tails = np.minimum(2 * np.minimum((drawn <= values).mean(axis=0), (drawn >= values).mean(axis=0)), 1)
    for column, own in enumerate(drawn.T):
        _, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        if column in angles or counts.max() > 1:
            distances = np.abs(wrapped(own - circular_mean(own))) if column in angles else -counts[places]
            tails[column] = (distances >= distances[-1]).mean()
    return tails
