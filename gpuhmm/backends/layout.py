"""The memory layout that both backends share. `kernels/state.cuh` declares the same structs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_STATES = 1024
MOST_ATTEMPTS = 10  # to split or merge, in a sweep
SPARE_STATES = MOST_ATTEMPTS + 5  # room that the moves need beyond K: for each to split, and for their working
START_GROUPS = 8  # chain c starts where chain c mod 8 does, so that nested R-hat can compare the groups
STRIDE = 4  # sequences start on multiples of this, so that one Philox block and one load serve four steps
PADDING = -1  # the path's value between sequences; there is always at least one such step


def _struct(**fields: Any) -> Any:
    return np.dtype(list(fields.items()), align=True)


CHAIN = _struct(
    key="i8",  # of its random numbers
    values="i8",  # its series' first row in `values`
    path="i8",  # its first step in `paths` and `slices`
    cells="i8",  # its first entry in the matrices, which have room + 1 rows: the start row, then a row a state
    states="i8",  # its first entry in the per-state arrays, which have room + 1 entries
    room="i4",
    span="i4",  # steps, padding included
    number="i4",  # its place in `chains`
    series="i4",
    collapsible="i4",  # whether its emissions' parameters can be integrated out
    first_lane="i4",
    lanes="i4",
    k="i4",
    k_plus="i4",
    least_slice="f4",
    alpha="f8",
    stickiness="f8",
    gamma="f8",
)
LANE = _struct(log_likelihood="f8", chain="i4", start="i4", length="i4", redo="i4")
SLOT = _struct(cells="i8", states="i8", room="i8")
MARGIN = _struct(
    log_weight="f8",  # β of state i
    log_tail="f8",  # β of all states from i on; set from K+ up
    log_rest="f8",  # what row i leaves for the states not made
    log_marginal="f8",  # the likelihood of state i's points, with its parameters integrated out
    departures="i4",  # total count of row i
    occupancy="i4",  # time points in state i
    label="i4",  # where compaction sends state i
)
DRAW = _struct(log_likelihood="f8", alpha="f4", stickiness="f4", gamma="f4", k="i2", k_plus="i2")

# The density of log x is power·log x − rate·x − tail·log(1 + knee·x). A power of 0 means that x is fixed.
HYPERPRIOR = _struct(power="f8", rate="f8", tail="f8", knee="f8")

ARRAYS: dict[str, np.dtype] = {
    "chains": CHAIN,
    "lanes": LANE,
    "running": np.dtype("i4"),  # the chains that operations run on
    "sizes": np.dtype("i4"),  # each chain's next K: all that the host reads in a sweep
    "slots": SLOT,  # where `move_chains` sends each chain
    "order": np.dtype("i4"),  # the running lanes, by block and then from long to short
    "offsets": np.dtype("i8"),  # CUDA: each ordered lane's place in `scratch`; CPU: where tiles start in `order`
    "scratch": np.dtype("f4"),
    "values": np.dtype("f4"),  # [row, feature]
    "priors": np.dtype("f8"),  # [series, column, prior field]
    "shared": np.dtype("f8"),  # [chain, column]: the scale or rate that a chain's states share
    "paths": np.dtype("i2"),
    "slices": np.dtype("f4"),
    "counts": np.dtype("i4"),
    "rows": np.dtype("f4"),
    "log_rows": np.dtype("f8"),
    "margins": MARGIN,
    "parameters": np.dtype("f8"),
    "coefficients": np.dtype("f4"),  # the parameters in the form that the density wants
    "statistics": np.dtype("f8"),
    "k_weights": np.dtype("f8"),  # [K+, K]: log p(K) + log K!/(K − K+)!
    "k_tails": np.dtype("f8"),  # [K+, K]: the log of the weights' sum over all larger K
    "trace": DRAW,  # [draw, chain]
    "places": np.dtype("i8"),  # where `keep` puts each running chain
    "kept": np.dtype("f8"),
}

STATE = _struct(
    **dict.fromkeys(ARRAYS, "u8"),
    alpha_prior=HYPERPRIOR,
    stickiness_prior=HYPERPRIOR,
    gamma_prior=HYPERPRIOR,
    initial="f8",
    split_share="f8",  # of the attempts to split or merge
    trace_start="i8",  # this sweep's first entry in `trace`
    slice_ceiling="f4",  # slices lie below this, and a move that is likelier keeps its own weight
    sweep="i4",
    k_max="i4",
    attempts="i4",
    dynamic="i4",
    mixture="i4",
    infinite="i4",
    columns="i4",
    feature_count="i4",
    prior_count="i4",
    parameter_count="i4",
    coefficient_count="i4",
    statistic_count="i4",
)


@dataclass(frozen=True)
class Specialisation:
    """What the operations need to know of an emission family when they are compiled."""

    module: str  # holds the Numba functions
    header: str  # in `kernels/families/`
    columns: int
    feature_count: int  # floats a time point
    prior_count: int  # doubles a column
    parameter_count: int  # doubles a state
    coefficient_count: int  # floats a state
    statistic_count: int  # doubles a state
    tiled: bool = True  # whether the CPU density takes a vector of lanes' observations
    moments: bool = False  # whether the statistics are one feature's count, sum and sum of squares
    defines: tuple[tuple[str, int], ...] = ()  # more constants for the header

    @property
    def sizes(self) -> dict[str, int]:
        return {name: size for name, size in vars(self).items() if name == "columns" or name.endswith("_count")}

    def covering(self, others: Iterable["Specialisation"]) -> "Specialisation":
        """With room for the others' data too. They may differ only in their defines, which are sizes."""
        return max([self, *others], key=lambda family: family.defines)
