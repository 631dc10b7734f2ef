"""Chains between two sweeps: all that the next sweep depends on, in a form that any batch can take up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.cpu.ragged import parts_of, slices_of
from gpuhmm.engine.scheduler import Scheduler

CARRIED = ("span", "k", "k_plus", "alpha", "stickiness", "gamma")  # fields of `layout.CHAIN`
PARKED = np.dtype([(name, "i8") for name in ("chain", "sweeps", *CARRIED[:3])] + [(name, "f8") for name in CARRIED[3:]])


class Parked(NamedTuple):
    """The chains have all had the same number of sweeps. Before the first, they have no paths and no states."""

    chains: np.ndarray
    shared: np.ndarray  # [chain, column]
    paths: np.ndarray
    states: np.ndarray  # [occupied state, its log weight and then its parameters]

    @staticmethod
    def unstarted(count: int) -> "Parked":
        chains = np.zeros(count, PARKED)
        chains["chain"] = np.arange(count)
        return Parked(chains, np.zeros((count, 0)), np.zeros(0, np.int16), np.zeros((0, 0)))

    @staticmethod
    def join(parts: Sequence["Parked"]) -> "Parked":
        return Parked(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def sweeps(self) -> int:
        return int(self.chains["sweeps"][0])

    def select(self, chosen: np.ndarray) -> "Parked":
        paths = parts_of(self.paths, self.chains["span"], chosen)
        return Parked(
            self.chains[chosen], self.shared[chosen], paths, parts_of(self.states, self.chains["k_plus"], chosen)
        )


def park(scheduler: Scheduler, numbers: np.ndarray, sweeps: int) -> Parked:
    """The running chains of a batch whose chains have these numbers."""
    workspace, family, running = scheduler.workspace, scheduler.workspace.family, scheduler.running
    live, chains = workspace.read("chains", len(numbers))[running], np.zeros(len(running), PARKED)
    chains["chain"], chains["sweeps"] = numbers[running], sweeps
    for name in CARRIED:
        chains[name] = live[name]
    end = scheduler.extent["states"][1]
    parameters = workspace.read("parameters", end * family.parameter_count).reshape(end, family.parameter_count)
    states = workspace.read("margins", end)["log_weight"], parameters
    return Parked(
        chains,
        workspace.read("shared").reshape(-1, family.columns)[running],
        slices_of(workspace.read("paths"), live["path"], live["span"]),
        np.column_stack([slices_of(values, live["states"], live["k_plus"]) for values in states]),
    )
