"""Time the choices in the kernels that only a GPU can settle.

To adopt one, edit `TEAMS` or `REGISTER_ROWS` in gpuhmm/backends/cuda/compiling.py, or `headroom` in workspace.py.
"""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import gpuhmm
from bench.profile import profile
from bench.timing import persistent_series
from gpuhmm.backends.cuda import compiling, workspace
from gpuhmm.backends.ops import Op

# These work with a team of any size up to a warp.
FLEXIBLE = (Op.DRAW_EMISSIONS, Op.DRAW_ROWS, Op.COMPACT, Op.UPDATE_CONCENTRATIONS, Op.DRAW_K, Op.MAKE_STATES)
FLEXIBLE += (Op.COUNT_STATES, Op.UPDATE_HIERARCHY)
SIZES = (4, 8, 16, 32)
ROWS = (8, 16)


def time_variants(
    series: int, length: int, chains: int, sweeps: int, sizes: tuple[int, ...] = SIZES
) -> Iterator[dict[str, Any]]:
    """Nanoseconds a lane-step, by variant and operation."""
    data = persistent_series(4, series, length)
    for model in (gpuhmm.TelescopingHMM(), gpuhmm.InfiniteHMM()):
        for size in sizes:
            with patch.dict(compiling.TEAMS, dict.fromkeys(FLEXIBLE, size)):
                yield {f"{model.kind}, teams of {size}": profile(data, model, "cuda", chains, sweeps)}
        with patch.object(workspace.CudaWorkspace, "headroom", 0):
            yield {f"{model.kind}, no headroom": profile(data, model, "cuda", chains, sweeps)}
    for states in (16, 32):
        for rows in ROWS[: len(sizes)]:
            with patch.object(compiling, "REGISTER_ROWS", rows):
                ns = profile(data, gpuhmm.FiniteHMM(states=states), "cuda", chains, sweeps)["sample_paths"]
            yield {f"finite {states}, {rows} rows in registers": ns}
