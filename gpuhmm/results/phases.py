"""Stored draws as those of their larger chain, in which each phase is a state.

The answers then need nothing else: a regime is its state's phases, as elsewhere it is some merged states.
"""

from dataclasses import replace

import numpy as np

from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.families.emission import Emission
from gpuhmm.results.parameters import Parameters
from gpuhmm.transitions import PHASE_STATE, Transitions


def in_phases(parameters: Parameters, transitions: Transitions, emission: Emission) -> Parameters:
    """They are returned as they are if the model has no larger chain."""
    if not transitions.phase_count:
        return parameters
    [phases] = filter(
        None, (kind.phases(parameters.states, parameters.cells()) for kind in transitions if kind.phase_count)
    )
    owners = np.repeat(np.arange(len(phases.counts)), phases.counts)
    k = np.add.reduceat(phases.counts, starts_of(parameters.k))
    widths = np.repeat(k, k)
    cells = np.zeros(widths.sum(), np.float32)
    cells[starts_of(widths)[phases.sources] + ranges(0 * k, k)[phases.targets]] = phases.chances
    states = {name: values[owners] for name, values in parameters.states.items()}
    states[PHASE_STATE] = ranges(0 * k, parameters.k)[owners]
    if phases.earlier is not None:
        states |= emission.in_phases(parameters.states, phases.earlier)
    return replace(
        parameters,
        k=k,
        occupancy=(np.maximum(parameters.occupancy, 1e-9) / phases.counts)[owners],
        start=(parameters.start[owners] * phases.start_shares).astype(np.float32),
        transitions=cells,
        states=states,
    )
