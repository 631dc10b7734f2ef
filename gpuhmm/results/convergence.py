"""The rule by which a series has converged."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.models import Model
from gpuhmm.results.diagnostics import Diagnostics, probability_errors, shares_of

MOST_RHAT = 1.01  # of the log-likelihood; K+'s own is pushed past this by rare excursions, in good runs
MOST_ERROR = 0.02  # of any p(K+ = k)
MOST_GAP = 0.1  # in total variation, between a chain's p(K+) and the pooled one
MANY_CHAINS = 4 * START_GROUPS  # from here groups are compared, as some one chain is bound to stray
NEAR_CUT = 0.9  # of k_max
CHUNK = 1 << 18  # draws at a time, to stay in the cache

ASSESSMENT = np.dtype([(name, "f8") for name in ("rhat", "k_plus_rhat", "ess", "k_plus_error", "chain_gap")])


def assess(k_plus: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """An `ASSESSMENT` for each series, from draws of [series, chain, draw]."""
    step = max(1, CHUNK // k_plus[0].size)
    chunks = [slice(first, first + step) for first in range(0, len(k_plus), step)]
    with ThreadPoolExecutor(numba.get_num_threads()) as threads:
        return np.concatenate(list(threads.map(lambda chunk: _assess(k_plus[chunk], log_likelihood[chunk]), chunks)))


def has_converged(assessment: np.ndarray) -> np.ndarray:
    rhat, error, gap = assessment["rhat"], assessment["k_plus_error"], assessment["chain_gap"]
    return (rhat <= MOST_RHAT) & (error <= MOST_ERROR) & (gap <= MOST_GAP)


def share_near_k_max(k: np.ndarray, model: Model) -> np.ndarray:
    """For each series, from draws of [chain, draw, series]."""
    return (k > NEAR_CUT * model.k_cut).mean(axis=(0, 1))


def _assess(k_plus: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    many, found = k_plus.shape[1] >= MANY_CHAINS, np.zeros(len(k_plus), ASSESSMENT)
    of_k_plus, rhat = Diagnostics(k_plus), Diagnostics.nested_rhat if many else Diagnostics.rhat
    found["rhat"] = rhat(Diagnostics(np.nan_to_num(log_likelihood, posinf=0, neginf=0)))
    found["k_plus_rhat"], found["ess"] = rhat(of_k_plus), of_k_plus.bulk_ess()
    found["k_plus_error"] = probability_errors(k_plus).max(axis=1)
    shares = shares_of(k_plus, k_plus.max() + 1)
    parts = (
        np.stack([shares[:, group::START_GROUPS].mean(axis=1) for group in range(START_GROUPS)], 1) if many else shares
    )
    # Summed in order, so that the columns which only other series use can't change the last bit, and so the verdict.
    gaps = np.abs(parts - shares.cumsum(axis=1)[:, -1:] / shares.shape[1]).cumsum(axis=2)[..., -1]
    found["chain_gap"] = 0.5 * gaps.max(axis=1)
    return found
