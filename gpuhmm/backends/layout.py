"""The memory layout that both backends share. `cuda/source.py` prints it as a header."""

from typing import Any

import numpy as np

MAX_STATES = 1024
ATTEMPTS = 8  # to split or merge, in a sweep, but for long chains
SPARE_STATES = ATTEMPTS + 2  # room that the proposals need beyond K: for each to split, and for their working
START_GROUPS = 8  # chain c starts where chain c mod 8 does, so that nested R-hat can compare the groups
STRIDE = 4  # sequences start on multiples of this, so that one Philox block and one load serve four steps
PADDING = -1  # the path's value between sequences; there is always at least one such step
FREE = -1  # a lane's end at which no state is held
SWEEPING, WAITING, FINISHED = range(3)  # values of a chain's `idle`; it waits in mid-sweep for room for its K
MERGE_PASSES = 3  # over two states' points, to propose parameters that aren't conjugate; a split makes one more
RECORD_BLOCKS = 4  # expansions' worth of `expansions`, for each state
PART_FIELDS = 7  # of a row of `parts`
SETTLING_DRAWS = 4  # of the parameters under a chain's first path, before its first sweep
NOTHING, FIND, DEAL, RELABEL, EXPAND = range(5)  # what a proposal asks of its chain's segments
KEPT_BLOCKS = 3  # matrices in a chain's part of `kept`
MOST_DRIVEN = 16  # states, where covariates drive the transitions
MOST_TIMED = 16  # states, where their visits have durations
MOST_SHAPE = 16  # of such a visit
DURATION_FIELDS = 2  # the parameters that they add to a state's
TALLY_FIELDS = 4  # of a deal, for each state: its transitions into each side, and each side's into it
FILTERED, PREDICTED, SMOOTHED = range(3)  # given the steps up to this one, those before it, or all of them


def _struct(**fields: Any) -> Any:
    return np.dtype(list(fields.items()), align=True)


CHAIN = _struct(
    key="i8",  # of its random numbers
    values="i8",  # its series' first row in `values`
    source="i8",  # where members vary, `values` is the chain's own copy, and this is the series' first row
    effects="i8",  # its first entry in `effects`
    path="i8",  # its first step in `paths` and `slices`
    cells="i8",  # its first entry in the matrices, which have room + 1 rows: the start row, then a row a state
    states="i8",  # its first entry in the per-state arrays, which have room + 1 entries
    sums="i8",  # its first entry in `sums`
    tallies="i8",  # and in `tallies`
    partials="i8",  # and in `partials`
    room="i4",
    turn="i4",  # of its Metropolis updates, within the sweep
    limit="i4",  # the largest K that its slot and its block allow
    peak="i4",  # the largest K that it has needed since the host last cleared this
    idle="i4",
    sweep="i4",  # which indexes its random numbers
    until="i4",  # the sweep at which it is finished
    next_draw="i4",  # the next sweep to record
    draw_every="i4",
    next_keep="i4",  # the next sweep whose parameters are kept too
    keep_every="i4",
    recorded="i4",  # its draws in `trace`
    span="i4",  # steps, padding included
    number="i4",  # its place in `chains`
    series="i4",
    sequences="i4",
    attempts="i4",  # to split or merge, in a sweep
    first_lane="i4",
    lanes="i4",
    first_member="i4",
    members="i4",  # that have effects of their own
    first_segment="i4",
    segments="i4",
    k="i4",
    k_plus="i4",
    kept="i4",  # the K of its rows in `kept`, or 0
    named="i4",  # states whose names are known at some steps
    least_slice="f4",
    alpha="f8",
    stickiness="f8",
    gamma="f8",
    split_share="f8",  # of its attempts
)
# A sequence under one chain, or one stretch of a long sequence between two cuts.
LANE = _struct(
    log_likelihood="f8",
    earlier_likelihood="f8",  # under its member's present effects while others are tried; or a tried shape's gain
    chain="i4",
    member="i4",  # its number within the chain
    next_lane="i4",  # of that member, or −1
    start="i4",
    length="i4",
    redo="i4",
    first_state="i4",  # held at its first step
    next_state="i4",  # held at the step after its last
    sequence_start="i4",
    sequence_length="i4",
    stretch="i4",  # its place among its sequence's lanes
    cuts="i4",  # in its sequence
)
MEMBER = _struct(first_lane="i4", accepted="i4")  # one member under one chain
# A fixed part of a chain's path, over which counts, statistics, slices and proposals are spread.
SEGMENT = _struct(log_q="f8", chain="i4", start="i4", stop="i4", members="i4", least_slice="f4")
# A chain's attempt to split or merge, which may take several launches. `cpu/split_merge/split_merge.py` explains it.
PROPOSAL = _struct(
    current="f8",  # the log probability of the chain's partition
    proposed="f8",  # and of a merge's
    log_q="f8",  # of the deal so far
    least="f8",  # the log q at or below which a merge is refused
    log_ratio="f8",  # of its acceptance, while it makes its passes
    passes="i4",
    sweep="i4",  # in which the attempts began
    attempt="i4",
    task="i4",
    first="i4",  # the sides' labels; a split's second is K+
    second="i4",
    anchor_segment="i4",
    anchor_rank="i4",  # among the second side's points in that segment; for a split, among the state's
    stride="i4",  # between the segments dealt so far, or 0 while the anchor's is being dealt
    dealt="i4",  # points
    last="i4",  # the label that takes the place of the one that goes
)
# A tile of one series' stored draws, along some of its whole sequences. The offsets are into the arrays of their names.
WALK = _struct(
    tile="i8",  # in `draw_tiles`
    row="i8",  # its first in `values` and `marks`
    tile_sums="i8",
    step_sums="i8",
    by_draw="i8",
    highest="i8",
    likelihoods="i8",  # in `log2_likelihoods`
    k="i4",  # the most among its draws
    steps="i4",
    sums="i4",  # at each step: the chance of a change and then its terms, or none at all
    first_wanted="i4",  # the first step that has sums or a slot
    tiles="i4",  # how many walks, from this one on, go along the same steps; 0 for all but the first
    keeps_states="i4",  # whether their probabilities go into `by_draw`
    kept_floats="i4",  # of `by_draw`, for each slot
)

MARK = _struct(
    starts="i4",  # whether the step starts a sequence
    slot="i4",  # its place in `by_draw`, or −1
    seen="i4",  # whether it has a value; only merging reads this
)

# One draw whose states are to be merged into regimes. `merging/work.py` lays out its model and its results.
MERGE = _struct(
    model="i8",  # in `draw_tiles`
    row="i8",  # its series' first in `values` and `marks`
    positions="i8",
    by_draw="i8",
    key="i8",  # the seed of its random numbers
    k="i4",
    steps="i4",
    columns="i4",  # of the positions
    count="i4",  # of regimes that the user asks for, or 0
    least_visit="f8",  # in steps
    spans_steps="i4",  # whether a density reads several steps, as with lags, changes or windows
)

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
    "segments": SEGMENT,
    "members": MEMBER,
    "proposals": PROPOSAL,
    "slots": SLOT,  # where `move_chains` sends each chain
    "order": np.dtype("i4"),  # the lanes of unfinished chains, by block and then from long to short
    "offsets": np.dtype("i8"),  # CUDA: each ordered lane's place in `scratch`; CPU: see `cpu/paths/tiling.py`
    "scratch": np.dtype("f4"),
    "values": np.dtype("f4"),  # [row, feature]
    "priors": np.dtype("f8"),  # [series, prior field]
    "shared": np.dtype("f8"),  # [chain, column]: the scale or rate that a chain's states share
    "paths": np.dtype("i2"),
    "earlier_paths": np.dtype("i2"),  # under the members' present effects, while others are tried
    "effects": np.dtype("f8"),  # see `members/effects.py`
    "loadings": np.dtype("f4"),  # [series, effect, feature]: what a unit of the effect adds to the feature
    "slices": np.dtype("f4"),
    "counts": np.dtype("i4"),
    "rows": np.dtype("f4"),
    "log_rows": np.dtype("f8"),
    "kept": np.dtype("f8"),  # log rows that last from sweep to sweep; see `transitions/rows.py`
    "allowed": np.dtype("i2"),  # [row, state], by the user's numbers: 0 for a transition that is forbidden
    "given_rows": np.dtype("f8"),  # the same: the logs of the probabilities that the user gave
    "slope_sums": np.dtype("f8"),  # see `transitions/slopes.py`
    "waits": np.dtype("f8"),  # CUDA: the log of each step's; CPU: see `cpu/transitions/expand_slopes.py`
    "margins": MARGIN,
    "parameters": np.dtype("f8"),
    "coefficients": np.dtype("f4"),  # the parameters in the form that the density wants
    "statistics": np.dtype("f8"),
    "expansions": np.dtype("f8"),  # see `metropolis/newton.py`
    "parts": np.dtype("i4"),  # see `metropolis/parts.py`
    "partials": np.dtype("f8"),  # [segment, state]: each segment's part of the expansions
    "completed": np.dtype("f4"),  # [step of a path, feature]: `values`, with the cells drawn that a row lacks
    "sums": np.dtype("f8"),  # each segment's part of the statistics, or of a deal's
    "tallies": np.dtype("i4"),  # each segment's part of a deal's counts
    "k_weights": np.dtype("f8"),  # [K+, K]: log p(K) + log K!/(K − K+)!
    "k_tails": np.dtype("f8"),  # [K+, K]: the log of the weights' sum over all larger K
    "trace": DRAW,  # [draw, chain]
    "places": np.dtype("i4"),  # [draw, chain]: where the draw's parameters are in `parameter_draws`, or −1
    "parameter_draws": np.dtype("f8"),
    "parameter_draws_length": np.dtype("i4"),  # one number: how much of `parameter_draws` is taken
    "walks": WALK,
    "merges": MERGE,
    "marks": MARK,
    "positions": np.dtype("f4"),  # [row, column]: the values, on scales on which the states have like spreads
    "draw_tiles": np.dtype("f4"),  # see `smoothing/messages.py`
    "tile_sums": np.dtype("f4"),  # [walk, step, the chance of a change and then each term]
    "step_sums": np.dtype("f8"),  # the same, summed over a series' tiles
    "by_draw": np.dtype("f4"),  # [tile, slot, the log2 predictive density and then each state's probability, draw]
    "highest": np.dtype("f4"),  # [walk, state, draw]: the state's highest smoothed probability
    "log2_likelihoods": np.dtype("f8"),  # [walk, draw], unless smoothing
}

# On the CPU the operations call the family through these addresses, and so are compiled once for all families.
ENTRY_POINTS: tuple[str, ...] = (
    "tile_densities",
    "lane_densities",
    "compare_sides",
    "gather_sides",
    "estimate_side",
    "state_marginal",
)
ENTRY_POINTS += ("expand_points", "expand_state", "metropolis", "try_proposal")  # the last three serve all families
ARGUMENTS = _struct(
    **dict.fromkeys(ARRAYS, "u8"),
    **dict.fromkeys(ENTRY_POINTS, "i8"),
    alpha_prior=HYPERPRIOR,
    stickiness_prior=HYPERPRIOR,
    gamma_prior=HYPERPRIOR,
    initial="f8",
    slice_ceiling="f4",  # slices lie below this, and a transition that is likelier keeps its own weight
    chain_count="i4",
    lane_count="i4",  # in `order`
    segment_count="i4",
    walk_count="i4",  # or of the merges
    conditioning="i4",  # of a walk's probabilities
    window="i4",  # steps whose messages a walk holds, or a tile of phases
    tile_vectors="i4",  # CPU: the most messages that a tile may hold
    k_max="i4",
    dynamic="i4",
    mixture="i4",
    infinite="i4",
    stationary="i4",
    in_place="i4",  # the states are never compacted, and all count as occupied
    fixed_slopes="i4",  # the transitions' covariates are the members' effects, which are then the last of those
    numbered="i4",  # each has the user's number among its parameters
    given_start="i4",
    given_transitions="i4",
    durations="i4",
    earlier_states="i4",  # that the density reads
    phase_count="i4",  # the most in a chain, or 0 if the model has none
    prior_stride="i4",  # between the priors of those numbers, or 0 if they have the same
    columns="i4",
    feature_count="i4",
    prior_count="i4",
    parameter_count="i4",
    coefficient_count="i4",
    statistic_count="i4",
    expansion_count="i4",
    effect_count="i4",
    most_missing="i4",
    moments="i4",
    part_count="i4",
    slope_count="i4",
    logit_count="i4",
)
