"""Chains between two sweeps: all that the next sweep depends on, in a form that any batch can take up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.cpu.ragged import parts_of, slices_of
from gpuhmm.engine.scheduler import Scheduler

CARRIED = ("span", "k", "k_plus", "alpha", "stickiness", "gamma")  # fields of `layout.CHAIN`
PARKED = np.dtype([(name, "i8") for name in ("chain", "sweeps", *CARRIED[:3])] + [(name, "f8") for name in CARRIED[3:]])


class Parked(NamedTuple):
    """Until they are started, the chains have no paths and no states."""

    chains: np.ndarray
    shared: np.ndarray  # [chain, column]
    paths: np.ndarray
    states: np.ndarray  # [occupied state, its log weight and then its parameters]

    @staticmethod
    def unstarted(numbers: np.ndarray) -> "Parked":
        chains = np.zeros(len(numbers), PARKED)
        chains["chain"] = numbers
        return Parked(chains, np.zeros((len(numbers), 0)), np.zeros(0, np.int16), np.zeros((0, 0)))

    @staticmethod
    def join(parts: Sequence["Parked"]) -> "Parked":
        return Parked(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def started(self) -> bool:
        return len(self.paths) > 0

    def select(self, chosen: np.ndarray) -> "Parked":
        paths = parts_of(self.paths, self.chains["span"], chosen)
        return Parked(
            self.chains[chosen], self.shared[chosen], paths, parts_of(self.states, self.chains["k_plus"], chosen)
        )


def park(scheduler: Scheduler, numbers: np.ndarray, sweeps: np.ndarray) -> Parked:
    """Of a batch whose chains have these numbers and have made so many sweeps, all that haven't overflowed."""
    workspace, family, running = scheduler.workspace, scheduler.workspace.family, ~scheduler.overflowed
    live, chains = scheduler.chains[running], np.zeros(running.sum(), PARKED)
    chains["chain"], chains["sweeps"] = numbers[running], sweeps[running]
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
