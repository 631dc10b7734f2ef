"""What many chains of one series say: the modes that they found, and how well each regime is determined."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.answers.regimes import all_matched, draws_by_chain
from gpuhmm.answers.states import headings
from gpuhmm.backends.layout import SMOOTHED
from gpuhmm.data.dataset import starts_of
from gpuhmm.inference.queries import Query
from gpuhmm.models.model import Merging
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.regimes import PROBES, spread_over
from gpuhmm.results.convergence import MOST_SEGMENTATION_GAP, Regimes
from gpuhmm.results.diagnostics import MANY_CHAINS, Diagnostics, nested_rhat_of
from gpuhmm.results.parameters import Parameters

APART = 2.0  # standard deviations of a chain's log-likelihood: across a wider gap, chains seldom meet


def modes(stored: StoredFit, series: Names) -> pd.DataFrame:
    rows = [row for case in stored.own_cases(stored.indices(series)) for row in _modes(stored, case.place)]
    stored.check_found(len(rows), 0, None)
    return pd.DataFrame(rows)


def _modes(stored: StoredFit, index: int) -> Iterator[dict[str, Any]]:
    """The commonest first. Chains share a mode if they divide the series alike and reach like likelihoods."""
    parameters = stored.required_parameters(index)
    regimes = stored.regimes(index, parameters)
    if stored.transitions.phase_count:
        regimes = regimes._replace(probes=_probes(stored, index))
    elif stored.model.ordered and not regimes.probes.any():  # they are stored only where states are merged
        [(_, found)] = stored.hierarchies([index], Merging(int(parameters.k.max())))
        regimes = found.regimes
    likelihoods = stored.series_draws("log_likelihood", index)
    means = likelihoods.mean(axis=1)
    counts = regimes.counts(parameters.k).reshape(len(means), -1)
    labels = _by_segmentation(regimes, parameters.k, len(means)) if stored.model.ordered else np.zeros(len(means))
    order = np.lexsort((means, labels))
    apart = (np.diff(labels[order]) > 0) | (np.diff(means[order]) > APART * np.median(likelihoods.std(axis=1)))
    for number, chains in enumerate(sorted(np.split(order, 1 + np.flatnonzero(apart)), key=len, reverse=True)):
        count = np.bincount(counts[chains].ravel()).argmax()
        chain, place = np.argwhere(counts[chains] == count)[(counts[chains] == count).sum() // 2]
        yield {
            "series": stored.names[index],
            "mode": number,
            "chains": len(chains),
            "share": len(chains) / len(means),
            "log_likelihood": means[chains].mean(),
            "k_plus": stored.k_plus(index)[chains].mean(),
            "regimes": count,
            "example_chain": chains[chain],
        } | _described(stored, index, parameters, regimes, chains[chain] * counts.shape[1] + place)


def _probes(stored: StoredFit, index: int) -> np.ndarray:
    """[phase, probe]: its smoothed probability in percent."""
    [given] = map(stored.given, stored.own_cases([index]))
    steps = np.unique(spread_over(np.arange(len(given.features)), PROBES))
    [(_, found)] = stored.infer([Query.at(given, steps)], SMOOTHED, "auto")
    return 100 * found.probabilities.T


def _by_segmentation(regimes: Regimes, k: np.ndarray, chains: int) -> np.ndarray:
    """Label each chain by the first with which it agrees on which steps share a regime."""
    chances = regimes.by_regime(k).astype(np.float32)
    counts = regimes.counts(k).reshape(chains, -1)
    together = np.array([(own.T @ own).ravel() for own in np.split(chances, starts_of(counts.sum(axis=1))[1:])])
    together /= counts.shape[1]
    labels = np.full(chains, -1)
    while len(left := np.flatnonzero(labels < 0)):
        near = left[:1]
        for _ in range(2):  # one chain's few draws are a rough centre, and the mean of those near it a better one
            gaps = np.abs(together[left] - together[near].mean(axis=0)).mean(axis=1)
            near = np.union1d(left[:1], left[gaps <= 2 * MOST_SEGMENTATION_GAP])
        labels[near] = labels.max() + 1
    return labels


def _described(stored: StoredFit, index: int, parameters: Parameters, regimes: Regimes, draw: int) -> dict[str, str]:
    """One draw's regimes in words: the level of each in the first column, and its share of the time."""
    own = slice(*np.append(0, np.cumsum(parameters.k))[draw : draw + 2])
    first = parameters.k_plus[:draw].sum()
    every = stored.remembered(index, "levels", lambda: stored.moments(index, parameters.visited()).get("level"))
    labels, steps = (values[own][regimes.labels[own] >= 0] for values in (regimes.labels, parameters.occupancy))
    levels = np.nan * steps if every is None else every[first : first + len(steps), 0]
    sizes = np.bincount(labels, steps)
    pairs = sorted(zip(np.bincount(labels, steps * levels) / sizes, sizes / sizes.sum(), strict=True))
    return {"levels": ", ".join(f"{level:.3g} ({share:.0%})".removeprefix("nan ") for level, share in pairs)}


def regime_diagnostics(stored: StoredFit, series: Names) -> pd.DataFrame:
    rows = []
    for index, matched in all_matched(stored, series, None, with_visits=True):
        chains = len(stored.k_plus(index))
        places = draws_by_chain(matched, chains)[1]
        found = matched.parameters(stored.moments(index, matched.visited))
        quantities = {"occupancy": matched.occupancy(stored.visits(index).observed)}
        for name, values in found.items():
            quantities |= dict(zip(headings(name, stored.columns), np.moveaxis(values, 2, 0), strict=True))
        for name, values in quantities.items():
            draws = np.moveaxis(values[places], 2, 0)
            if np.isfinite(draws).all():
                own = Diagnostics(draws)
                rhat = nested_rhat_of(draws) if chains >= MANY_CHAINS else own.rhat()
                for state, *figures in zip(matched.names, rhat, own.bulk_ess(), own.tail_ess(), strict=True):
                    rows.append([stored.names[index], state, name, *figures])
    return pd.DataFrame(rows, columns=["series", "state", "quantity", "rhat", "bulk_ess", "tail_ess"])
