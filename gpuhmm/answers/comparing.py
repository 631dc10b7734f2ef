"""Rank fits of the same data by how well each predicts a step that it has not seen."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuhmm.answers.formatting import listed_series
from gpuhmm.answers.pointwise import pointwise
from gpuhmm.errors import InputError
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.terminal import say

LEAST_SHARE = 0.1  # of the draws, that must be effective for a step's estimate to be trusted


class _Part(NamedTuple):
    """Where a series lies in a fit."""

    place: int  # of the fitted series
    steps: slice


def compare(fits: Mapping[str, StoredFit], series: Names, backend: str) -> pd.DataFrame:
    if len(fits) < 2:
        raise InputError("compare needs two fits or more, each with a name of its own")
    parts = {name: _parts(stored) for name, stored in fits.items()}
    first, *_ = parts.values()
    names = list(first) if series is None else list(map(str, np.ravel(series)))
    names = [name for name in names if all(name in own for own in parts.values())]
    if not names:
        raise InputError("the fits have no such series in common" if series else "the fits have no series in common")
    each = {name: [(stored, parts[fit][name]) for fit, stored in fits.items()] for name in names}
    reasons = {name: reason for name, own in each.items() if (reason := _obstacle(name, own))}
    if len(reasons) == len(names):
        raise InputError(f"these fits can't be compared: for {names[0]!r}, {reasons[names[0]]}")
    if reasons:
        reason = next(iter(reasons.values()))
        say(f"Left out, as they can't be compared: {listed_series(reasons)}. For the first, {reason}.")
    on_past = {
        name: any(stored.emission(part.place).lags for stored, part in each[name])
        for name in names
        if name not in reasons
    }
    scores = {fit: dict(_scores(stored, parts[fit], on_past, backend)) for fit, stored in fits.items()}
    rows = [
        row
        for name, past in on_past.items()
        for row in _rows(name, {fit: own[name] for fit, own in scores.items()}, past)
    ]
    return pd.DataFrame(rows)


def _parts(stored: StoredFit) -> dict[str, _Part]:
    """The series that have draws, by the names that they had before any pooling."""
    has_draws = stored.tree.groups["parameters"]["k"].values.sum(axis=(1, 2)) > 0
    if not stored.members:
        return {name: _Part(place, slice(None)) for place, name in enumerate(stored.names) if has_draws[place]}
    ends = stored.data(0).sequence_ends
    each = stored.pairing.sequences.items() if has_draws[0] else ()
    return {name: _Part(0, slice(ends[min(own.values())], ends[max(own.values()) + 1])) for name, own in each}


def _obstacle(name: str, each: list[tuple[StoredFit, _Part]]) -> str:
    """Why this series' fits can't be compared, if they can't. Other data is an error."""
    described = []
    for stored, (place, steps) in each:
        data = stored.data(place)
        values = data.values[steps]
        described.append(
            (values, stored.emission(place).width, stored.emission(place).has_mass(values) & ~np.isnan(values))
        )
    (values, width, masses), *others = described
    if not all(np.array_equal(values, own, equal_nan=True) for own, _, _ in others):
        raise InputError(f"the fits are of different data, as series {name!r} shows")
    if any(own != width for _, own, _ in others):
        return "they differ in their windows, whose densities are not of the steps"
    if width > 1 and any(stored.members for stored, _ in each):
        return "the windows of a pooled fit are summarised differently"
    if not all(np.array_equal(masses, own) for _, _, own in others):
        return "one gives a density where another gives a probability"
    if len({stored.transitions.labels.columns for stored, _ in each}) > 1:
        return "they differ in their known states, which count as data"
    return ""


def _scores(
    stored: StoredFit, parts: dict[str, _Part], on_past: dict[str, bool], backend: str
) -> Iterator[tuple[str, np.ndarray]]:
    """For each series, [2, window]: the log predictive density, and the share of the draws that are effective."""
    for past in sorted(set(on_past.values())):
        wanted: dict[int, list[str]] = {}
        for name in (name for name, own in on_past.items() if own == past):
            wanted.setdefault(parts[name].place, []).append(name)
        cases = (Case(stored.data(place), place, stored.required_parameters(place)) for place in sorted(wanted))
        for case, densities in pointwise(stored, cases, past, backend):
            found = leave_one_out(densities)
            yield from ((name, found[:, parts[name].steps]) for name in wanted[case.place])


def leave_one_out(log_densities: np.ndarray) -> np.ndarray:
    """From [step, draw], by importance sampling with truncated weights (Ionides 2008)."""
    least = log_densities.min(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        ratios = np.maximum(np.where(log_densities == least, 1, np.exp(least - log_densities)), 1e-30)
        weights = np.minimum(ratios, ratios.mean(axis=1, keepdims=True) * ratios.shape[1] ** 0.5)
        totals = weights.sum(axis=1)
        scores = least[:, 0] + np.log((weights / ratios).sum(axis=1) / totals)
        return np.array([scores, totals**2 / np.einsum("sd,sd->s", weights, weights) / weights.shape[1]])


def _rows(name: str, scores: dict[str, np.ndarray], on_past: bool) -> Iterator[dict[str, object]]:
    """The best fit first."""
    every = np.array(list(scores.values()), float)
    by_step, shares = every[..., ~np.isnan(every[:, 0]).any(axis=0)].swapaxes(0, 1)
    totals = by_step.sum(axis=1)
    steps = by_step.shape[1]
    for place in np.argsort(-totals, kind="stable"):
        differences = by_step[place] - by_step[totals.argmax()]
        errors = [np.sqrt(steps * own.var(ddof=1)) if steps > 1 else np.nan for own in (by_step[place], differences)]
        yield {
            "series": name,
            "fit": list(scores)[place],
            "elpd": totals[place],
            "elpd_se": errors[0],
            "difference": differences.sum(),
            "difference_se": errors[1],
            "steps": steps,
            "doubtful_steps": int((shares[place] < LEAST_SHARE).sum()),
            "given": "past" if on_past else "others",
        }
