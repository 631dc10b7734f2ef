"""The mean length of a visit to each regime.

It is counted from sampled paths. The model's own chance of staying would make brief, rare regimes too long, since its
prior on staying is learned mostly from the lasting ones.
"""

import numpy as np
from scipy.special import betaincinv

from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.variables import Arrays

JEFFREYS = 0.5  # the prior's count of stays, and of exits


def of_states(transitions: np.ndarray) -> np.ndarray:
    """[draw, state], from the transition matrices. Summing the transitions out keeps digits that 1 − p would lose."""
    with np.errstate(divide="ignore"):
        return 1 / (transitions * (1 - np.eye(transitions.shape[1]))).sum(axis=2)


def of_regimes(
    stored: StoredFit, index: int, matched: Matched, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[draw, regime]; and the share of the draws in which no visit to each regime ends, which leaves it no limit.

    Where the model forbids leaving or staying, that decides. So it does if it has durations or a given matrix.
    """
    modelled = of_states(transitions)
    is_modelled = stored.transitions.durations.are_learned or stored.transitions.given.matrix is not None
    if is_modelled or (sampled := stored.visits(index).transitions) is None:
        return modelled, np.zeros(matched.count)
    counts = matched.between(sampled, np.ones(len(matched.shares)))
    stays = np.einsum("djj->dj", counts)
    exits = counts.sum(axis=2) - stays
    random = stored.generator(stored.names[index])
    levels = random.permuted(np.indices(exits.shape)[0] + 1, axis=0) / (len(exits) + 1)  # even ones add least noise
    counted = 1 / betaincinv(exits + JEFFREYS, stays + JEFFREYS, levels)
    forbidden = np.isinf(modelled).all(axis=0) | ~np.einsum("djj->dj", transitions).any(axis=0)
    return np.where(forbidden, modelled, counted), (exits == 0).mean(axis=0)


def of_durations(stored: StoredFit, index: int, matched: Matched) -> Arrays:
    """[draw, regime]: the standard deviation of a visit's length and its shape, if the model learns them."""
    if not stored.transitions.durations.are_learned:
        return {}
    means, shapes = (matched.average(matched.visited.states[name]) for name in ("dwell_mean", "dwell_shape"))
    sds = np.sqrt(np.maximum(means**2 / shapes - means, 0))
    return {"dwell_sd": stored.emission(index).width * sds, "dwell_shape": shapes.round()}
