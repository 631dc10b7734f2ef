"""The rule by which a series has converged."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.data.dataset import starts_of
from gpuhmm.models import Model
from gpuhmm.results.diagnostics import MANY_CHAINS, Diagnostics, probability_errors, shares_of

NEAR_CUT = 0.9  # of k_max
CHUNK = 1 << 18  # draws at a time, to stay in the cache
MOST_SEGMENTATION_GAP = 0.07

# What each figure means, and the most that it may be. An error is the largest of any one count's probability. A gap is
# the largest between a chain and the pooled draws, which for a distribution is in total variation.
CRITERIA = {
    "rhat": ("the log-likelihood's R-hat", 1.01),  # K+'s own is pushed past this by rare excursions, in good runs
    "k_plus_error": ("the error of p(K+)", 0.02),
    "chain_gap": ("the gap between chains' p(K+)", 0.1),
    # The regimes' limits are looser, as they are judged on the parameter draws, which are few.
    "regimes_error": ("the error of p(regimes)", 0.05),
    "regimes_gap": ("the gap between chains' p(regimes)", 0.2),
    "segmentation_gap": ("the gap between chains' segmentations", MOST_SEGMENTATION_GAP),
}

STATE_CRITERIA = ("rhat", "k_plus_error", "chain_gap")
OF_STATES = ("rhat", "k_plus_rhat", "ess", "k_plus_error", "chain_gap")
OF_REGIMES = ("regimes_error", "regimes_gap", "segmentation_gap")  # NaN, or left out, where states aren't merged
ASSESSMENT = np.dtype([(name, "f8") for name in OF_STATES + OF_REGIMES])


class Regimes(NamedTuple):
    """The regimes of some draws' states, which lie end to end."""

    labels: np.ndarray  # each one's regime within its draw, or −1 if it is unvisited
    probes: np.ndarray  # [state, probe]: its probability in percent, at a few steps that are spread over the series

    def counts(self, k: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(self.labels, starts_of(k)) + 1


def assess(k_plus: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """An `ASSESSMENT` for each series, from draws of [series, chain, draw]."""
    step = max(1, CHUNK // k_plus[0].size)
    chunks = [slice(first, first + step) for first in range(0, len(k_plus), step)]
    with ThreadPoolExecutor(numba.get_num_threads()) as threads:
        return np.concatenate(list(threads.map(lambda chunk: _assess(k_plus[chunk], log_likelihood[chunk]), chunks)))


def assess_regimes(regimes: Regimes, k: np.ndarray) -> tuple[float, float, float]:
    """The figures named in `OF_REGIMES`, for one series. `k` has its draws' numbers of states, as [chain, draw]."""
    counts = regimes.counts(k.ravel())
    owners = np.repeat(starts_of(counts), k.ravel()) + regimes.labels
    visited = regimes.labels >= 0
    chances = np.zeros((counts.sum(), regimes.probes.shape[1]))
    np.add.at(chances, owners[visited], regimes.probes[visited] / 100)
    counts = counts.reshape(k.shape)
    together = np.array([part.T @ part for part in np.split(chances, np.cumsum(counts.sum(axis=1))[:-1])]) / k.shape[1]
    groups = START_GROUPS if len(k) >= MANY_CHAINS else len(k)
    shares = _group_means(shares_of(counts, counts.max() + 1), groups)
    together = _group_means(together, groups)
    error = np.hypot(probability_errors(counts[None]).max(), 1 / k.size)  # a few draws that agree show little
    gap = np.abs(together - together.mean(axis=0)).mean(axis=(1, 2)).max() / max(1, np.sqrt(50 * groups / k.size))
    return error, 0.5 * np.abs(shares - shares.mean(axis=0)).sum(axis=1).max(), gap


def _group_means(by_chain: np.ndarray, groups: int, axis: int = 0) -> np.ndarray:
    """Average over the chains that share a start, which lie `groups` apart along the axis."""
    chains = np.moveaxis(by_chain, axis, 0)
    return np.stack([chains[group::groups].mean(axis=0) for group in range(groups)], axis)


def has_converged(figures: Any) -> np.ndarray:
    """`figures` is an `ASSESSMENT` or a like dict. If the states have converged, so has the number of regimes."""
    states = _meets(figures, STATE_CRITERIA)
    if isinstance(figures, dict) and "regimes_gap" not in figures:
        return states
    regimes = _meets(figures, ("regimes_error", "regimes_gap"))
    return (states | regimes) & ~(figures["segmentation_gap"] > MOST_SEGMENTATION_GAP)


def _meets(figures: Any, names: tuple[str, ...]) -> np.ndarray:
    return np.all([figures[name] <= CRITERIA[name][1] for name in names], axis=0)


def failed_criteria(figures: dict[str, float]) -> str:
    """Why one series has not converged. Where states are merged, it is their regimes that should have."""
    found = []
    for name in OF_REGIMES if "regimes_gap" in figures else STATE_CRITERIA:
        meaning, most = CRITERIA[name]
        value = figures[name]
        if np.isnan(value):
            found.append(f"{meaning} can't be judged from so few draws")
        elif value > most:
            digits = next((digits for digits in range(3, 12) if round(value, digits) > most), 12)
            found.append(f"{meaning} is {value:.{digits}f}, over {most:g}")
    return "; ".join(found)


def share_near_k_max(k: np.ndarray, model: Model) -> np.ndarray:
    """For each series, from draws of [chain, draw, series]."""
    return (k > NEAR_CUT * model.k_cut).mean(axis=(0, 1))


def _assess(k_plus: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    many = k_plus.shape[1] >= MANY_CHAINS
    rhat = Diagnostics.nested_rhat if many else Diagnostics.rhat
    of_k_plus = Diagnostics(k_plus)
    found = np.full(len(k_plus), np.nan, ASSESSMENT)
    found["rhat"] = rhat(Diagnostics(np.nan_to_num(log_likelihood, posinf=0, neginf=0)))
    found["k_plus_rhat"] = rhat(of_k_plus)
    found["ess"] = of_k_plus.bulk_ess()
    found["k_plus_error"] = probability_errors(k_plus).max(axis=1)
    shares = shares_of(k_plus, k_plus.max() + 1)
    parts = _group_means(shares, START_GROUPS, axis=1) if many else shares
    # Summed in order, so that the columns which only other series use can't change the last bit, and so the verdict.
    gaps = np.abs(parts - shares.cumsum(axis=1)[:, -1:] / shares.shape[1]).cumsum(axis=2)[..., -1]
    found["chain_gap"] = 0.5 * gaps.max(axis=1)
    return found
