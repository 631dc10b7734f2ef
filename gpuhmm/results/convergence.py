"""The rule by which a series has converged."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.data.dataset import starts_of
from gpuhmm.models import Model
from gpuhmm.results.diagnostics import MANY_CHAINS, Diagnostics, probability_errors, shares_of

MOST_RHAT = 1.01  # of the log-likelihood; K+'s own is pushed past this by rare excursions, in good runs
MOST_ERROR = 0.02  # of any p(K+ = k)
MOST_GAP = 0.1  # in total variation, between a chain's p(K+) and the pooled one
NEAR_CUT = 0.9  # of k_max
CHUNK = 1 << 18  # draws at a time, to stay in the cache

# The regimes are judged on the parameter draws, which are few.
MOST_REGIME_ERROR, MOST_REGIME_GAP, MOST_SEGMENTATION_GAP = 0.05, 0.2, 0.07

CRITERIA = {
    "rhat": ("the log-likelihood's R-hat", MOST_RHAT),
    "k_plus_error": ("the error of p(K+)", MOST_ERROR),
    "chain_gap": ("the gap between chains' p(K+)", MOST_GAP),
    "regimes_error": ("the error of p(regimes)", MOST_REGIME_ERROR),
    "regimes_gap": ("the gap between chains' p(regimes)", MOST_REGIME_GAP),
    "segmentation_gap": ("the gap between chains' segmentations", MOST_SEGMENTATION_GAP),
}

OF_STATES = ("rhat", "k_plus_rhat", "ess", "k_plus_error", "chain_gap")
OF_REGIMES = ("regimes_error", "regimes_gap", "segmentation_gap")  # NaN, or left out, where states aren't merged
ASSESSMENT = np.dtype([(name, "f8") for name in OF_STATES + OF_REGIMES])


class Regimes(NamedTuple):
    """Of some draws' states, end to end."""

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
    """`OF_REGIMES`, for one series whose draws have these sizes, [chain, draw]."""
    counts, chains = regimes.counts(k.ravel()), len(k)
    owners, visited = np.repeat(starts_of(counts), k.ravel()) + regimes.labels, regimes.labels >= 0
    chances = np.zeros((counts.sum(), regimes.probes.shape[1]))
    np.add.at(chances, owners[visited], regimes.probes[visited] / 100)
    counts = counts.reshape(k.shape)
    together = np.array([part.T @ part for part in np.split(chances, np.cumsum(counts.sum(axis=1))[:-1])]) / k.shape[1]
    groups = START_GROUPS if chains >= MANY_CHAINS else chains
    shares, together = (
        np.array([one[group::groups].mean(axis=0) for group in range(groups)])
        for one in (shares_of(counts, counts.max() + 1), together)
    )
    error = np.hypot(probability_errors(counts[None]).max(), 1 / k.size)  # a few draws that agree show little
    gap = np.abs(together - together.mean(axis=0)).mean(axis=(1, 2)).max() / max(1, np.sqrt(50 * groups / k.size))
    return error, 0.5 * np.abs(shares - shares.mean(axis=0)).sum(axis=1).max(), gap


def has_converged(figures: Any) -> np.ndarray:
    """From an `ASSESSMENT`, or the same in a dict. States that have converged vouch for the number of regimes."""
    states = (
        (figures["rhat"] <= MOST_RHAT) & (figures["k_plus_error"] <= MOST_ERROR) & (figures["chain_gap"] <= MOST_GAP)
    )
    if isinstance(figures, dict) and "regimes_gap" not in figures:
        return states
    regimes = (figures["regimes_error"] <= MOST_REGIME_ERROR) & (figures["regimes_gap"] <= MOST_REGIME_GAP)
    return (states | regimes) & ~(figures["segmentation_gap"] > MOST_SEGMENTATION_GAP)


def failed_criteria(figures: dict[str, float]) -> str:
    """Why one series has not converged. Where states are merged, it is their regimes that should have."""
    found = []
    for name in OF_REGIMES if "regimes_gap" in figures else ("rhat", "k_plus_error", "chain_gap"):
        (meaning, most), value = CRITERIA[name], figures[name]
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
    many, found = k_plus.shape[1] >= MANY_CHAINS, np.full(len(k_plus), np.nan, ASSESSMENT)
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
