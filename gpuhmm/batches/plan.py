"""How a long chain's work is spread, and the launches that this adds to a sweep.

All of it depends on the series alone, so that its draws don't depend on the batch.
"""

import numpy as np

from gpuhmm.backends.layout import ATTEMPTS, MERGE_PASSES, STRIDE
from gpuhmm.backends.ops import Op
from gpuhmm.backends.specialisation import Specialisation

LONG = 4096  # steps: a longer sequence is cut, and a longer path is in several segments
STRETCH = 1024  # the most steps between two cuts; at least two strides, so that the cuts can shift
SEGMENT = 1024  # steps; a multiple of the stride
SPLITS = 1.0  # of a sweep's attempts to split or merge, on average
PROPOSAL_TASKS = 20  # a long chain makes as many attempts as this many parallel tasks allow, and at least one


def cuts_in(lengths: np.ndarray) -> np.ndarray:
    return np.where(lengths > LONG, -(-lengths // STRETCH), 0)


def most_steps(lanes: np.ndarray) -> np.ndarray:
    """The most steps that each lane can have, wherever the cuts fall."""
    strides = -(-lanes["sequence_length"] // STRIDE)
    return np.where(lanes["cuts"], -(-strides // np.maximum(lanes["cuts"], 1)) * STRIDE, lanes["sequence_length"])


def segment_steps(spans: np.ndarray) -> np.ndarray:
    """A span has up to a stride of padding at its end."""
    return np.where(spans > LONG + STRIDE, SEGMENT, spans)


def attempts(segments: np.ndarray) -> np.ndarray:
    return np.where(segments > 1, np.clip(PROPOSAL_TASKS // _tasks(segments), 1, ATTEMPTS), ATTEMPTS)


def split_shares(attempts: np.ndarray) -> np.ndarray:
    return SPLITS / np.maximum(attempts, 2 * SPLITS)


def _tasks(segments: np.ndarray) -> np.ndarray:
    """The tasks of a split-merge attempt: finding the anchor, one for each doubling of the segments, relabelling."""
    return 2 + np.frexp(segments - 1)[1]


def launches(chains: np.ndarray, lanes: np.ndarray, family: Specialisation) -> dict[Op, list[Op]]:
    """What to launch in place of some of a model's operations, for this batch and its family."""
    gathering = [Op.IMPUTE_CELLS] * bool(family.most_missing) + [Op.GATHER_STATISTICS]
    metropolis = bool(family.expansion_count)
    found = {
        Op.GATHER_STATISTICS: gathering,
        Op.UPDATE_PARAMETERS: [Op.EXPAND_LIKELIHOOD, Op.UPDATE_PARAMETERS] * 2 * metropolis,
    }
    if len(long := chains[chains["segments"] > 1]):
        tasks = int((long["attempts"] * (_tasks(long["segments"]) + (MERGE_PASSES + 1) * metropolis)).max())
        found[Op.GATHER_STATISTICS] = [*gathering, Op.SUM_STATISTICS]
        found[Op.SPLIT_MERGE] = [Op.SPLIT_MERGE, *[Op.PROPOSAL_SEGMENTS, Op.SPLIT_MERGE] * tasks]
        found[Op.TALLY] = [Op.CLEAR_COUNTS, Op.COUNT_SEGMENTS, Op.TALLY]
        found[Op.COMPACT] = [Op.RELABEL_SEGMENTS, Op.COMPACT]
    if lanes["cuts"].any():
        found |= {op: [Op.CUT_SEQUENCES, op] for op in (Op.SAMPLE_PATHS, Op.ALLOCATE_POINTS)}
    if not chains["attempts"].any():
        found[Op.SPLIT_MERGE] = []
        if not family.draws_from_statistics:
            found[Op.GATHER_STATISTICS] = []
    return _with_members(found) if chains["members"].any() else found


def _with_members(found: dict[Op, list[Op]]) -> dict[Op, list[Op]]:
    """The paths are drawn a second time under the proposed effects, which gives those their likelihood."""

    def tried(last: Op, *again: Op) -> list[Op]:
        return [*found.get(last, [last]), Op.TRY_EFFECTS, *again, last, Op.JUDGE_EFFECTS, Op.RESTORE_PATHS]

    return found | {
        Op.GATHER_STATISTICS: [Op.PROPOSE_EFFECTS, Op.DISPLACE_ROWS, *found[Op.GATHER_STATISTICS]],
        Op.REDO_PATHS: tried(Op.REDO_PATHS, Op.SAMPLE_PATHS),
        Op.SAMPLE_PHASES: tried(Op.SAMPLE_PHASES),
        Op.ALLOCATE_POINTS: tried(Op.ALLOCATE_POINTS),
        Op.SCORE_PATHS: [Op.DISPLACE_ROWS, Op.SCORE_PATHS],
    }
