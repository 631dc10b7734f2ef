"""The chance that the next step enters a state that the data hasn't visited."""

import numpy as np
from scipy.special import gammaln, softmax

from gpuhmm.data.dataset import starts_of
from gpuhmm.models import Model
from gpuhmm.models.unknown_k import UnknownK
from gpuhmm.results.parameters import Parameters

MOST_EMPTY = 16  # states; under static weights, more are far less likely than one


def entering(model: Model, parameters: Parameters, sequences: int) -> tuple[np.ndarray, float]:
    """That chance from each state, and on average at the start of a sequence."""
    if isinstance(model, UnknownK) and model.weights == "static":
        return _with_k_summed_out(model, parameters, sequences)
    sources, targets, chances = parameters.cells()
    visited = parameters.occupancy > 0
    from_states = 1 - np.bincount(sources, chances * visited[targets])
    first = 1 - parameters.start[visited].sum(dtype=float) / len(parameters.k)
    return np.where(from_states > 1e-6, from_states, 0), first * (first > 1e-6)  # less is the rows' rounding


def _with_k_summed_out(model: UnknownK, parameters: Parameters, sequences: int) -> tuple[np.ndarray, float]:
    """An empty state may be too rare for any stored draw to have one. A state's steps are its transitions out."""
    firsts = starts_of(parameters.k)
    empty = np.arange(MOST_EMPTY + 1)
    k = parameters.k_plus[:, None] + empty
    log_prior = np.pad(model.log_k_prior(), (0, MOST_EMPTY), constant_values=-np.inf)
    initial = model.settings().get("initial", 1)
    alpha, stickiness = (
        parameters.concentrations.get(name, 0 * parameters.k)[:, None].astype(float) + 1e-30
        for name in ("alpha", "stickiness")
    )
    named = np.add.reduceat(parameters.states.get("number", 0 * parameters.start - 1) >= 0, firsts, dtype=int)[:, None]
    logs = log_prior[k - 1] + gammaln(k - named + 1) - gammaln(empty + 1)
    masses = k * alpha + stickiness
    if not model.ordered:
        steps = np.add.reduceat(parameters.occupancy, firsts)[:, None]
        chances = (softmax(logs - _log_rising(masses, steps), axis=1) * empty * alpha / (masses + steps)).sum(axis=1)
        return np.repeat(chances, parameters.k), chances.mean()
    steps = parameters.occupancy[:, None]
    masses = np.repeat(masses, parameters.k, axis=0)
    logs = logs - np.add.reduceat(_log_rising(masses, steps), firsts) - _log_rising(k * initial, sequences)
    expected = empty * softmax(logs, axis=1)
    from_states = (np.repeat(expected * alpha, parameters.k, axis=0) / (masses + steps)).sum(axis=1)
    return from_states * (parameters.occupancy > 0), (expected * initial / (k * initial + sequences)).sum(axis=1).mean()


def _log_rising(x: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    return gammaln(x + count) - gammaln(x)
