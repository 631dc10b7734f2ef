"""The mean length of a visit to each regime.

It is counted from sampled paths. The model's own chance of staying would make brief, rare regimes too long, since its
prior on staying is learned mostly from the lasting ones.
"""

import numpy as np
from scipy.special import betaincinv

from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import StoredFit

JEFFREYS = 0.5  # the prior's count of stays, and of exits


def of_states(transitions: np.ndarray) -> np.ndarray:
    """[draw, state], from the transition matrices. Summing the transitions out keeps digits that 1 − p would lose."""
    with np.errstate(divide="ignore"):
        return 1 / (transitions * (1 - np.eye(transitions.shape[1]))).sum(axis=2)


def of_regimes(
    stored: StoredFit, index: int, matched: Matched, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[draw, regime]; and the share of the draws in which no visit to each regime ends, which leaves it no limit.

    Where the model forbids leaving or staying, that decides.
    """
    modelled = of_states(transitions)
    if (sampled := stored.visits(index).transitions) is None:
        return modelled, np.zeros(matched.count)
    counts = matched.between(sampled, np.ones(len(matched.shares)))
    stays = np.einsum("djj->dj", counts)
    exits = counts.sum(axis=2) - stays
    random = stored.generator(stored.names[index])
    levels = random.permuted(np.indices(exits.shape)[0] + 1, axis=0) / (len(exits) + 1)  # even ones add least noise
    counted = 1 / betaincinv(exits + JEFFREYS, stays + JEFFREYS, levels)
    forbidden = np.isinf(modelled).all(axis=0) | ~np.einsum("djj->dj", transitions).any(axis=0)
    return np.where(forbidden, modelled, counted), (exits == 0).mean(axis=0)
