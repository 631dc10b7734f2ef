"""Time whole sweeps through the public API, beside the tuned JAX sweep.

    python -m bench.throughput [--backend cuda] [--lanes N]

On the CPU both are held to one core. A sweep's time is the difference between a long fit and a short one, which
leaves out reading and starting; it includes parameter draws, scheduling and recording.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuhmm
from gpuhmm.models import Model


def persistent_series(states: int, lanes: int, length: int) -> list[np.ndarray]:
    """The JAX baseline's data."""
    random = np.random.default_rng(0)
    path = np.cumsum(random.random((lanes, length)) < 0.1, axis=1) % states
    return list(4.0 * path + random.normal(size=path.shape))


def time_sweep(
    data: Any, model: Model, backend: str, sweeps: int, chains: int, compile_first: bool
) -> dict[str, float]:
    """Nanoseconds a lane-step, and the mean K."""

    def timed(draws: int) -> tuple[float, gpuhmm.Fit]:
        began = time.perf_counter()
        fit = gpuhmm.fit(data, model, chains=chains, warmup=0, draws=draws, backend=backend, progress=False)
        return time.perf_counter() - began, fit

    short = max(sweeps // 2, min(sweeps, -(-100 // chains)))  # both fits then keep the same number of parameter draws
    if compile_first:
        timed(short + sweeps)
    (before, _), (after, fit) = timed(short), timed(short + sweeps)
    steps = sweeps * chains * sum(map(len, data))
    return {"ns": (after - before) / steps * 1e9, "mean_k": float(fit.posterior["k"][:, short:].mean())}


def time_jax(states: int, lanes: int, length: int, backend: str) -> float:
    """In a process of its own, since JAX takes most of a GPU's memory."""
    command = [sys.executable, "-m", "bench.baseline_jax", *map(str, (states, lanes, length))]
    return float(subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": backend}, text=True))


def rows(backend: str, lanes: int, length: int, sweeps: int, rounds: int, with_jax: bool) -> Iterator[dict[str, Any]]:
    """A shared machine's speed drifts, so the two take turns, and each figure is the median of the rounds."""
    chains = max(1, lanes // 2048)
    finite = [gpuhmm.FiniteHMM(states=states) for states in (4, 8, 16, 32)]
    others = [kind(moves=moves) for moves in (False, True) for kind in (gpuhmm.TelescopingHMM, gpuhmm.InfiniteHMM)]
    for model in (*finite, *others):
        states, turns = getattr(model, "states", 4), []
        data = persistent_series(states, lanes // chains, length)
        for turn in range(rounds):
            turns.append(time_sweep(data, model, backend, sweeps, chains, compile_first=not turn))
            if with_jax and model in finite:
                theirs = time_jax(states, lanes, length, backend)
                turns[-1] |= {"jax_ns": theirs, "ratio": theirs / turns[-1]["ns"]}
        name = model.kind if getattr(model, "moves", True) else f"{model.kind}, plain"
        yield {"model": name} | {figure: float(np.median([turn[figure] for turn in turns])) for figure in turns[0]}


def describe(row: dict[str, Any]) -> str:
    line = f"{row['model']:18} K = {row['mean_k']:4.1f}  {row['ns']:8.3f} ns a lane-step  {1 / row['ns']:7.3f} G/s"
    return line + (f"  JAX {row['jax_ns']:8.3f} ns  {row['ratio']:5.1f} times" if "ratio" in row else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--lanes", type=int, default=256)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--sweeps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.backend == "cpu":
        import numba

        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        numba.set_num_threads(1)
    for row in rows(options.backend, options.lanes, options.length, options.sweeps, options.rounds, with_jax=True):
        print(describe(row), flush=True)


if __name__ == "__main__":
    main()
