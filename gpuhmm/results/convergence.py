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
LEAST_SPREAD = 0.01  # in standard units, for a regime of one value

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
    "parameters_gap": ("the gap between chains' levels, spreads or occupancies", 0.5),
}

STATE_CRITERIA = ("rhat", "k_plus_error", "chain_gap")
OF_STATES = ("rhat", "k_plus_rhat", "ess", "k_plus_error", "chain_gap")
# These are NaN, or left out, where states aren't merged.
OF_REGIMES = ("regimes_error", "regimes_gap", "segmentation_gap", "parameters_gap")
REGIME_VARIABLES = ("regime", "probe_percent", "regime_profile")  # a results file's names for the fields of `Regimes`
ASSESSMENT = np.dtype([(name, "f8") for name in OF_STATES + OF_REGIMES])
EXACT = (1, 1, np.inf, 0, 0, *[np.nan] * len(OF_REGIMES))  # the assessment where nothing is sampled


class Regimes(NamedTuple):
    """The regimes of some draws' states, which lie end to end."""

    labels: np.ndarray  # each one's regime within its draw, or −1 if it is unvisited
    probes: np.ndarray  # [state, probe]: its probability in percent, at a few steps that are spread over the series
    profiles: np.ndarray  # [state, 3]: the level, spread and occupancy of its regime, in standard units

    @staticmethod
    def blank(states: int, probes: int) -> "Regimes":
        profiles = np.full((states, 3), np.nan, np.float32)
        return Regimes(np.full(states, -1, np.int16), np.zeros((states, probes), np.int8), profiles)

    def counts(self, k: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(self.labels, starts_of(k)) + 1

    def owners(self, k: np.ndarray) -> np.ndarray:
        """The regime of each visited state, numbered through all the draws."""
        return (np.repeat(starts_of(self.counts(k)), k) + self.labels)[self.labels >= 0]

    def by_regime(self, k: np.ndarray) -> np.ndarray:
        """[regime of each draw, probe]: its probability."""
        owners = self.owners(k)
        order = np.argsort(owners, kind="stable")
        probes = self.probes[self.labels >= 0][order]
        return np.add.reduceat(probes, np.flatnonzero(np.diff(owners[order], prepend=-1)), dtype=float) / 100


def assess(k_plus: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """An `ASSESSMENT` for each series, from draws of [series, chain, draw]."""
    step = max(1, CHUNK // k_plus[0].size)
    chunks = [slice(first, first + step) for first in range(0, len(k_plus), step)]
    with ThreadPoolExecutor(numba.get_num_threads()) as threads:
        return np.concatenate(list(threads.map(lambda chunk: _assess(k_plus[chunk], log_likelihood[chunk]), chunks)))


def assess_regimes(regimes: Regimes, k: np.ndarray) -> tuple[float, float, float, float]:
    """The figures named in `OF_REGIMES`, for one series. `k` has its draws' numbers of states, as [chain, draw]."""
    counts = regimes.counts(k.ravel())
    chances = regimes.by_regime(k.ravel())
    counts = counts.reshape(k.shape)
    together = np.array([part.T @ part for part in np.split(chances, np.cumsum(counts.sum(axis=1))[:-1])]) / k.shape[1]
    groups = START_GROUPS if len(k) >= MANY_CHAINS else len(k)
    shares = _group_means(shares_of(counts, counts.max() + 1), groups)
    together = _group_means(together, groups)
    error = np.hypot(probability_errors(counts[None]).max(), 1 / k.size)  # a few draws that agree show little
    gap = np.abs(together - together.mean(axis=0)).mean(axis=(1, 2)).max() / max(1, np.sqrt(50 * groups / k.size))
    of_counts = 0.5 * np.abs(shares - shares.mean(axis=0)).sum(axis=1).max()
    return error, of_counts, gap, _parameters_gap(regimes, k, counts, groups)


def _parameters_gap(regimes: Regimes, k: np.ndarray, counts: np.ndarray, groups: int) -> float:
    """The furthest that a chain's medians lie from the pooled ones, among the draws at the likeliest count.

    Sorting each figure within a draw does without labels. All are on scales on which one observation's information
    is 1 or thereabouts: levels in spreads, spreads in logs, and occupancies as twice their roots.
    """
    count = np.bincount(counts.ravel()).argmax()
    profiles = np.empty((counts.sum(), 3))
    profiles[regimes.owners(k.ravel())] = regimes.profiles[regimes.labels >= 0]
    chosen = profiles[np.repeat(counts.ravel() == count, counts.ravel())].reshape(-1, count, 3)
    levels, spreads, shares = np.moveaxis(chosen, 2, 0)
    spreads = np.hypot(spreads, LEAST_SPREAD)
    order = np.argsort(levels, axis=1)
    units = np.take_along_axis(spreads, order, axis=1).mean(axis=0)
    figures = np.hstack([np.sort(levels) / units, np.log(np.sort(spreads)), 2 * np.sqrt(np.sort(shares))])
    owners = np.nonzero(counts == count)[0] % groups
    medians = [np.median(figures[owners == group], axis=0) for group in np.unique(owners)]
    return float(np.abs(medians - np.median(figures, axis=0)).max())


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
    apart = [figures[name] > CRITERIA[name][1] for name in ("segmentation_gap", "parameters_gap")]
    return (states | regimes) & ~np.any(apart, axis=0)


def _meets(figures: Any, names: tuple[str, ...]) -> np.ndarray:
    return np.all([figures[name] <= CRITERIA[name][1] for name in names], axis=0)


def failed_criteria(figures: dict[str, float]) -> str:
    """Why one series has not converged. Where states are merged, it is their regimes that should have."""
    found = []
    for name in OF_REGIMES if "regimes_gap" in figures else STATE_CRITERIA:
        meaning, most = CRITERIA[name]
        value = figures[name]
        if np.isnan(value) and name != "parameters_gap":  # which earlier releases didn't find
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
