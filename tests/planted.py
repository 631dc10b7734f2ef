"""Samplers with the errors of the usual write-ups, which the statistical tests must notice."""

from dataclasses import fields

import numpy as np

from gpuhmm import InfiniteHMM, TelescopingHMM
from gpuhmm.backends.layout import FREE, KEPT_BLOCKS
from gpuhmm.backends.ops import Op
from gpuhmm.backends.transitions.slopes import sum_count
from gpuhmm.data.dataset import ranges
from gpuhmm.models.k_prior import k_tables


class WithoutFirstStates(TelescopingHMM):
    """For one sequence the first state's factor is 1/K, and this cancels it."""

    def tables(self):
        log_prior = self.log_k_prior()
        return k_tables(log_prior + np.log(np.arange(1, len(log_prior) + 1)))


class WithoutLabellings(TelescopingHMM):
    """Leaves out K!/(K − K+)!."""

    def tables(self):
        tables = super().tables()
        weights = np.where(np.isfinite(tables["k_weights"]), np.append(0, self.log_k_prior()), -np.inf)
        return tables | {"k_weights": weights}  # the tails are still upper bounds


class RowsBeforeWeights(InfiniteHMM):
    def sweep(self):
        swapped = {Op.UPDATE_HIERARCHY: Op.DRAW_ROWS, Op.DRAW_ROWS: Op.UPDATE_HIERARCHY}
        return tuple(swapped.get(op, op) for op in super().sweep())


def rows_before_weights(rig):
    rig.sweep()  # the first rows need a remainder of β
    rig.model = RowsBeforeWeights(**{key.name: getattr(rig.model, key.name) for key in fields(rig.model)})


def after(rig, chosen, name, change):
    """Change one of the rig's arrays after each launch of an operation."""
    run = rig.workspace.run

    def changed(ops, passes=1):
        for op in list(ops) * passes:
            run([op])
            if op is chosen:
                change(values := rig[name])
                rig.workspace.write(name, values)

    rig.workspace.run = changed


def capped_sticks(rig):
    """The filter sees six states at most."""

    def cap(chains):
        chains["k"] = np.minimum(chains["k"], np.maximum(chains["k_plus"], 6))

    after(rig, Op.MAKE_STATES, "chains", cap)


def loose_cuts(rig):
    """A stretch ignores the state that is held after it."""
    after(rig, Op.CUT_SEQUENCES, "lanes", lambda lanes: lanes["next_state"].fill(FREE))


def segments_without_their_probability(rig):
    """A deal's probability leaves out all but the anchor's segment."""
    after(rig, Op.PROPOSAL_SEGMENTS, "segments", lambda segments: segments["log_q"].fill(0))


def parameters_without_their_probability(rig):
    """A move's ratio forgets what its passes over the data have added."""
    after(rig, Op.PROPOSAL_SEGMENTS, "proposals", lambda moves: moves["log_ratio"].fill(0))


def every_proposal_accepted(rig):
    """The Metropolis update sees a flat likelihood, though its proposals follow the real one."""

    def flatten(partials):
        count = rig.workspace.family.expansion_count
        partials[count - 1 :: count] = 0

    after(rig, Op.EXPAND_LIKELIHOOD, "partials", flatten)


def moves_counted_twice(rig):
    """In the slopes' sums of the covariates."""
    slope_count = rig.workspace.family.slope_count

    def double(sums):
        sums.reshape(-1, sum_count(slope_count))[:, -slope_count:] *= 1 if rig["chains"]["turn"][0] else 2

    after(rig, Op.EXPAND_SLOPES, "slope_sums", double)


def any_first_state(rig):
    """A left-to-right chain may begin anywhere."""
    rig.workspace.write(
        "allowed", np.vstack([np.ones(rig.model.states), rig.model.transitions.constraints.allowed[1:]])
    )


def names_with_all_labellings(rig):
    """K!/(K − K+)!, as if no state had a name. K is still at least their number."""
    rig.set(named=0)


def every_row_accepted(rig):
    """Fresh rows pass whatever the first states are, as the current ones seem to make those impossible."""

    def forget(kept):
        kept[ranges(KEPT_BLOCKS * rig["chains"]["cells"], rig["chains"]["kept"])] = -np.inf

    for op in (Op.KEEP_ROWS, Op.SPLIT_MERGE):
        after(rig, op, "kept", forget)
    rig.set(sequences=1)  # which leaves out the nudges that would mend this


def swaps_that_ignore_the_data(rig):
    """The swap sees no statistics, and the draws that follow see them again."""
    held = []
    after(rig, Op.GATHER_STATISTICS, "statistics", lambda sums: (held.append(sums.copy()), sums.fill(0)))
    after(rig, Op.SWAP_NUMBERS, "statistics", lambda sums: np.copyto(sums, held.pop()))


def shapes_that_ignore_the_data(rig):
    after(rig, Op.TRY_SHAPES, "lanes", lambda lanes: lanes["earlier_likelihood"].fill(0))


def cut_visits_taken_as_whole(rig):
    """The update of the durations doesn't see where sequences end."""
    held = []

    def hide_the_ends(paths):
        held.append(paths.copy())
        rows = paths.reshape(len(rig.batch.chains), -1)[:, :-1]
        rows[rows < 0] = 0

    after(rig, Op.GATHER_STATISTICS, "paths", hide_the_ends)
    after(rig, Op.UPDATE_DURATIONS, "paths", lambda paths: np.copyto(paths, held.pop()))


def histories_of_one_state(rig):
    """The parameters are drawn as if every earlier state were the first."""
    width = rig.workspace.family.feature_count
    after(rig, Op.IMPUTE_CELLS, "completed", lambda rows: rows[width - 1 :: width].fill(0))


def transposed_rows(rig):
    rows = rig.model.transitions.given.rows
    rig.workspace.write("given_rows", np.log(np.vstack([rows[0], rows[1:].T + 0.01])))
