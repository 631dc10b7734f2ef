"""How much of a workspace chains take. It is a guess, as K may grow: a batch that outgrows the memory is halved."""

import numpy as np

from gpuhmm.backends.layout import ARRAYS, RECORD_BLOCKS, SPARE_STATES
from gpuhmm.backends.ops import Workspace
from gpuhmm.batches.plan import LONG, SEGMENT
from gpuhmm.engine.sampling.recorder import HELD_DRAWS

LEAST_STATES = 8
SLOTS = 2.5  # old and new slots stand side by side while chains move, and growing arrays get headroom
FILL = 0.8


def memory_shares(workspace: Workspace, steps: np.ndarray, owners: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The share of the memory that each chain needs. Neighbours with one owner share their observations."""
    family = workspace.family
    states = np.maximum(k, LEAST_STATES * (1 + workspace.sliced))
    room = states + SPARE_STATES + workspace.headroom + 2
    cell = sum(ARRAYS[name].itemsize for name in ("counts", "rows", "log_rows"))
    doubles = family.parameter_count + family.statistic_count + (RECORD_BLOCKS + 1) * family.expansion_count
    state = 8 * doubles + 4 * family.coefficient_count + ARRAYS["margins"].itemsize
    draw = ARRAYS["trace"].itemsize + ARRAYS["places"].itemsize
    copies = (np.diff(owners, prepend=-1) != 0) + 1 * bool(family.most_missing) + bool(family.effect_count)
    features = 4 * family.feature_count * copies + 2 * bool(family.effect_count)
    slopes = 8 * (family.slope_count + 2) * (family.slope_count > 0)
    segment_sums = (steps > LONG) * 8 * room * (family.statistic_count + family.expansion_count) / SEGMENT
    step = 2 + 4 * workspace.sliced + features + slopes + workspace.message_bytes * states + segment_sums
    phases = 4 * int(workspace.args["phase_count"][0]) * (not workspace.on_host)
    needs = steps * (step + phases) + SLOTS * room * (room * cell + state) + HELD_DRAWS * draw
    return needs / (FILL * workspace.memory)
