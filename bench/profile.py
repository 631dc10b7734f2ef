"""Where a sweep's time goes, an operation at a time.

    python -m bench.profile [--backend cuda] [--lanes N] MODEL...     such as finite:8 or telescoping

Waiting for each operation adds a few microseconds to it on a GPU, so the parts sum to more than the whole.
"""

import argparse
import time
from collections import Counter
from typing import Any

import numba

from bench.timing import persistent_series
from gpuhmm import Gaussian, backends
from gpuhmm.backends.ops import Op
from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.options import Reading
from gpuhmm.engine.sampling.batch import Batch
from gpuhmm.engine.sampling.lockstep import MOST_PASSES
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.engine.sampling.start import start
from gpuhmm.models import MODELS, Model
from gpuhmm.settings import Settings


def profile(data: Any, model: Model, backend: str, chains: int, sweeps: int) -> dict[str, float]:
    """Nanoseconds a lane-step."""
    piece = Piece.whole(Job.of(from_arrays(data, Reading(symbolic=False)), model, Settings()))
    workspace = backends.choose(backend).open(piece.family, model.sliced)
    scheduler = start(workspace, Batch.whole(piece.members()[0], chains, seed=0), model)
    seconds: Counter[str] = Counter()
    run = workspace.run

    def sweep() -> float:
        began = time.perf_counter()
        scheduler.finish_at(scheduler.chains["sweep"] + sweeps)
        while left := int(scheduler.sweeps_left.max()):
            scheduler.sweep(model.sweep(), min(left, MOST_PASSES))
        return time.perf_counter() - began

    def timed(ops: list[Op], passes: int = 1) -> None:
        for op in ops * passes:
            began = time.perf_counter()
            run([op])
            workspace.wait()
            seconds[op.name.lower()] += time.perf_counter() - began

    sweep()
    seconds["whole"] = sweep()
    workspace.run = timed
    seconds["host"] = sweep() + seconds["whole"] - seconds.total()
    steps = sweeps * chains * len(piece.dataset.values)
    return {name: spent / steps * 1e9 for name, spent in seconds.most_common()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--lanes", type=int, default=256)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--sweeps", type=int, default=100)
    options = parser.parse_args()
    numba.set_num_threads(1)
    for name in options.models:
        kind, _, states = name.partition(":")
        model = MODELS[kind](Gaussian(), **({"states": int(states)} if states else {}))
        chains = max(1, options.lanes // 2048)
        data = persistent_series(int(states or 4), options.lanes // chains, options.length)
        parts = profile(data, model, options.backend, chains, options.sweeps)
        print(f"{name}:", "  ".join(f"{part} {value:.3g}" for part, value in parts.items()), flush=True)


if __name__ == "__main__":
    main()
