"""Chains between two sweeps: all that the next sweep depends on, in a form that any batch can take up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.layout import KEPT_BLOCKS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.batches.scheduler import Scheduler
from gpuhmm.data.dataset import ranges
from gpuhmm.ragged import parts_of, slices_of

CARRIED = ("span", "k", "k_plus", "alpha", "stickiness", "gamma")  # fields of `layout.CHAIN`
CHAIN_STATE = np.dtype(
    [(name, "i8") for name in ("chain", "sweeps", "effects", *CARRIED[:3])] + [(name, "f8") for name in CARRIED[3:]]
)


class ChainState(NamedTuple):
    """Until they are started, the chains have no paths and no states."""

    chains: np.ndarray
    shared: np.ndarray  # [chain, column]
    paths: np.ndarray
    states: np.ndarray  # [occupied state, its log weight and then its parameters]
    rows: np.ndarray = np.zeros(0)  # under a stationary start: the logs of each chain's start row and then its others
    effects: np.ndarray = np.zeros(0)  # where members vary: so many of each chain's as `chains` says

    @staticmethod
    def unstarted(numbers: np.ndarray) -> "ChainState":
        chains = np.zeros(len(numbers), CHAIN_STATE)
        chains["chain"] = numbers
        return ChainState(chains, np.zeros((len(numbers), 0)), np.zeros(0, np.int16), np.zeros((0, 0)))

    @staticmethod
    def join(parts: Sequence["ChainState"]) -> "ChainState":
        return ChainState(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def started(self) -> bool:
        return len(self.paths) > 0

    def widened(self, parameters: int, columns: int) -> "ChainState":
        """Padded to these sizes, so that the chains of different families can be joined."""
        states = np.pad(self.states, ((0, 0), (0, 1 + parameters - self.states.shape[1])))
        return self._replace(states=states, shared=np.pad(self.shared, ((0, 0), (0, columns - self.shared.shape[1]))))

    def with_effects(self, each: list[np.ndarray]) -> "ChainState":
        self.chains["effects"] = list(map(len, each))
        return self._replace(effects=np.concatenate(each))

    def select(self, chosen: np.ndarray) -> "ChainState":
        paths = parts_of(self.paths, self.chains["span"], chosen)
        rows = parts_of(self.rows, self.chains["k"] * (self.chains["k"] + 1) * (len(self.rows) > 0), chosen)
        states = parts_of(self.states, self.chains["k_plus"], chosen)
        effects = parts_of(self.effects, self.chains["effects"], chosen)
        return ChainState(self.chains[chosen], self.shared[chosen], paths, states, rows, effects)


def effect_counts(chains: np.ndarray, family: Specialisation) -> np.ndarray:
    """The length of each chain's table of effects, which begins with their standard deviations."""
    return (chains["members"] + (chains["members"] > 0)).astype(np.int64) * family.effect_count


def kept_places(chains: np.ndarray) -> np.ndarray:
    """The places of these chains' transition rows in the array `kept`."""
    k = chains["kept"].astype(np.int64)
    starts = np.repeat(KEPT_BLOCKS * chains["cells"], k + 1) + np.repeat(chains["room"], k + 1) * ranges(0 * k, k + 1)
    return ranges(starts, np.repeat(k, k + 1))


def read_chain_state(scheduler: Scheduler, numbers: np.ndarray, sweeps: np.ndarray) -> ChainState:
    """The state of a batch's chains, except any that overflowed. They have these numbers and counts of sweeps."""
    workspace = scheduler.workspace
    running = ~scheduler.overflowed
    live = scheduler.chains[running]
    chains = ChainState.unstarted(numbers[running]).chains
    chains["sweeps"] = sweeps[running]
    for name in CARRIED:
        chains[name] = live[name]
    chains["effects"] = sizes = effect_counts(live, workspace.family)
    end = scheduler.extent["states"][1]
    count = workspace.family.parameter_count
    parameters = workspace.read("parameters", end * count).reshape(end, count)
    states = workspace.read("margins", end)["log_weight"], parameters
    return ChainState(
        chains,
        workspace.read("shared").reshape(-1, workspace.family.columns)[running],
        slices_of(workspace.peek("paths"), live["path"], live["span"]),
        np.column_stack([slices_of(values, live["states"], live["k_plus"]) for values in states]),
        workspace.read("kept")[kept_places(live)] if live["kept"].any() else np.zeros(0),
        slices_of(workspace.peek("effects"), live["effects"], sizes) if sizes.any() else np.zeros(0),
    )
