"""A few whole draws of the parameters, held on the device during a run and unpadded after it."""

from typing import NamedTuple

import numpy as np

from gpuhmm.data.dataset import ranges
from gpuhmm.engine.scheduler import Scheduler


class Unpadded(NamedTuple):
    """Draws of several chains, end to end."""

    chains: np.ndarray
    sizes: np.ndarray  # [chain]
    parameters: np.ndarray  # [state, parameter]
    occupancy: np.ndarray  # [state]
    start: np.ndarray  # [state]
    transitions: np.ndarray  # [cell]: each chain's matrix by rows; empty for a mixture


class Snapshot:
    def __init__(self, scheduler: Scheduler) -> None:
        self._workspace = scheduler.workspace
        self._chains = scheduler.running
        self._sizes, self._slots = scheduler.sizes[self._chains], scheduler.slots[self._chains]
        for field, (start, _) in scheduler.extent.items():
            self._slots[field] -= start
        self._held = {}
        for name in ("parameters", "margins", "rows"):
            field, width = scheduler.slotted_arrays()[name]
            self._held[name] = self._workspace.hold(name, *(end * width for end in scheduler.extent[field]))

    def unpad(self, wanted: np.ndarray) -> Unpadded:
        """`wanted` is a mask over all the chains."""
        arrays = {name: self._workspace.fetch(name, held) for name, held in self._held.items()}
        kept = wanted[self._chains]
        sizes, slots = self._sizes[kept], self._slots[kept]
        states = ranges(slots["states"], sizes)
        row_counts = 0 * sizes if self._workspace.state["mixture"][0] else sizes
        rows = np.repeat(slots, row_counts)
        row_starts = rows["cells"] + rows["room"] * ranges(np.ones_like(sizes), row_counts)
        return Unpadded(
            chains=self._chains[kept],
            sizes=sizes,
            parameters=arrays["parameters"].reshape(-1, self._workspace.family.parameter_count)[states],
            occupancy=arrays["margins"]["occupancy"][states],
            start=arrays["rows"][ranges(slots["cells"], sizes)],
            transitions=arrays["rows"][ranges(row_starts, np.repeat(sizes, row_counts))],
        )
