"""Merge the states that only share out one regime's noise, draw by draw. `docs/method.md` has the rules."""

import numpy as np

from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.models.encoder import Encoder
from gpuhmm.models.model import Merging
from gpuhmm.regimes.merging import MEMORY, merge
from gpuhmm.regimes.smoothing import PROBES, Smoother
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.parameters import Parameters
from gpuhmm.variables import Arrays, Variable, Variables

MOST_CELLS = 1 << 18  # draws × states², at a time


def find_regimes(series: Dataset, encoder: Encoder, resolved: Arrays, parameters: Parameters, rule: Merging) -> Regimes:
    visited, states = parameters.visited(), np.flatnonzero(parameters.occupancy > 0)
    labels, probes = np.full(len(parameters.start), -1, np.int16), np.zeros((len(parameters.start), PROBES), np.int8)
    labels[states], probes[states] = 0, 100
    if not len(several := np.flatnonzero(visited.k > 1)):
        return Regimes(labels, probes)
    with np.errstate(all="ignore"):  # a series whose numbers broke down is failed later
        smoother = Smoother(series, encoder, resolved, visited)
        for draws in np.array_split(
            several, min(len(several), 1 + len(several) * max(visited.k.max(), 16) ** 2 // MOST_CELLS)
        ):
            k, (totals, chances) = (
                visited.k[draws],
                smoother.smooth(draws, MEMORY * rule.least_steps(len(series.values)) / encoder.emission.width),
            )
            own, real = states[ranges(starts_of(visited.k)[draws], k)], np.arange(k.max()) < k[:, None]
            probes[own] = np.nan_to_num(100 * chances[real]).round()
            named = np.zeros(real.shape, bool)
            named[real] = parameters.states["number"][own] >= 0 if "number" in parameters.states else False
            labels[own] = merge(totals, k, rule.regimes, named)[real]
    return Regimes(labels, probes)


def regime_variables(found: list[Regimes]) -> Variables:
    """Some series' regimes, as a results file holds them."""
    labels = np.concatenate([np.zeros(0, np.int16), *(one.labels for one in found)])
    probes = np.vstack([np.zeros((0, PROBES), np.int8), *(one.probes for one in found)])
    return {"regime": Variable(("state",), labels), "probe_percent": Variable(("state", "probe"), probes)}
