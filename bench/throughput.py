"""Time whole sweeps through the public API, beside the tuned JAX sweep.

    python -m bench.throughput [--backend cuda] [--lanes N]

On the CPU both are held to one core. A sweep's time is the difference between a long fit and a short one, which
leaves out reading and starting; it includes parameter draws, scheduling and recording.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuhmm
from gpuhmm.models import Model

REPEATS = 2


def persistent_series(states: int, lanes: int, length: int) -> list[np.ndarray]:
    """The JAX baseline's data."""
    random = np.random.default_rng(0)
    path = np.cumsum(random.random((lanes, length)) < 0.1, axis=1) % states
    return list(4.0 * path + random.normal(size=path.shape))


def time_sweep(data: Any, model: Model, backend: str, sweeps: int, chains: int = 1, **options: Any) -> dict[str, float]:
    """Nanoseconds a lane-step, and the mean K."""

    def timed(draws: int) -> tuple[float, gpuhmm.Fit]:
        began = time.perf_counter()
        fit = gpuhmm.fit(data, model, chains=chains, warmup=0, draws=draws, backend=backend, progress=False, **options)
        return time.perf_counter() - began, fit

    short = max(sweeps // 2, min(sweeps, -(-100 // chains)))  # both fits then keep the same number of parameter draws
    timed(short + sweeps)  # compiles all that the run reaches
    pairs = [(timed(short), timed(short + sweeps)) for _ in range(REPEATS)]
    seconds = min(long for _, (long, _) in pairs) - min(short for (short, _), _ in pairs)
    steps = sweeps * chains * sum(map(len, data))
    return {"ns": seconds / steps * 1e9, "mean_k": float(pairs[0][1][1].posterior["k"][:, short:].mean())}


def time_jax(states: int, lanes: int, length: int, backend: str) -> float:
    """In a process of its own, since JAX takes most of a GPU's memory."""
    command = [sys.executable, "-m", "bench.baseline_jax", *map(str, (states, lanes, length))]
    return float(subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": backend}, text=True))


def rows(backend: str, lanes: int, length: int, sweeps: int, with_jax: bool = True) -> Iterator[dict[str, Any]]:
    chains = max(1, lanes // 2048)
    for states in (4, 8, 16, 32):
        data = persistent_series(states, lanes // chains, length)
        ours = time_sweep(data, gpuhmm.FiniteHMM(states=states), backend, sweeps, chains)
        yield {"model": "finite", **ours, "jax_ns": time_jax(states, lanes, length, backend) if with_jax else None}
    data = persistent_series(4, lanes // chains, length)
    for moves, kind in itertools.product((False, True), (gpuhmm.TelescopingHMM, gpuhmm.InfiniteHMM)):
        model = kind(moves=moves)
        yield {
            "model": f"{model.kind}{'' if moves else ', plain'}",
            **time_sweep(data, model, backend, sweeps, chains),
            "jax_ns": None,
        }


def describe(row: dict[str, Any]) -> str:
    line = f"{row['model']:18} K = {row['mean_k']:4.1f}  {row['ns']:8.3f} ns a lane-step  {1 / row['ns']:7.3f} G/s"
    return line + (f"  JAX {row['jax_ns']:8.3f} ns  {row['jax_ns'] / row['ns']:5.1f} times" if row["jax_ns"] else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--lanes", type=int, default=256)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--sweeps", type=int, default=200)
    options = parser.parse_args()
    if options.backend == "cpu":
        import numba

        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        numba.set_num_threads(1)
    for row in rows(options.backend, options.lanes, options.length, options.sweeps):
        print(describe(row), flush=True)


if __name__ == "__main__":
    main()
