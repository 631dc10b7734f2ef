"""Time a sweep through the public API."""

import time
from typing import NamedTuple

import numba
import numpy as np

import gpuhmm
from gpuhmm.families import Family
from gpuhmm.models import Model

PARAMETER_DRAW = 20  # a default run stores the parameters of one draw in this many


class Shape(NamedTuple):
    data: list[np.ndarray]
    chains: int = 1
    pooled: bool = False
    family: str | Family = "gaussian"  # as the peers'; `auto` would take many levels in a row for a trend

    @property
    def steps(self) -> int:
        return self.chains * sum(map(len, self.data))


def persistent_series(states: int, lanes: int, length: int) -> list[np.ndarray]:
    """The JAX baseline's data."""
    random = np.random.default_rng(0)
    path = np.cumsum(random.random((lanes, length)) < 0.1, axis=1) % states
    return list(4.0 * path + random.normal(size=path.shape))


class Timer:
    """A sweep's time is the difference between a long fit and a short one.

    That leaves out reading and starting, and keeps parameter draws, scheduling, recording and the convergence check.
    A shared machine's speed drifts, so whatever is compared takes turns, and each keeps the best of its turns.
    """

    def __init__(self, shape: Shape, model: Model, backend: str, sweeps: int, threads: int | None = None) -> None:
        self._shape, self._model, self._backend, self._threads = shape, model, backend, threads
        self._sweeps, self._short = sweeps, -(-sweeps // 4)
        self._best = np.full(2, np.inf)
        self.mean_k = np.nan

    def turn(self) -> "Timer":
        threads = numba.get_num_threads()
        numba.set_num_threads(self._threads or threads)
        self._best = np.minimum(self._best, [self._fit(self._short), self._fit(self._short + self._sweeps)])
        numba.set_num_threads(threads)
        return self

    @property
    def seconds(self) -> float:
        return float(self._best[1] - self._best[0]) / self._sweeps

    @property
    def row(self) -> dict[str, float]:
        return {"mean_k": self.mean_k, "ns": self.seconds / self._shape.steps * 1e9}

    def _fit(self, draws: int) -> float:
        data, chains, pooled, family = self._shape
        settings = {"chains": chains, "pooled": pooled, "parameter_draws": chains * -(-draws // PARAMETER_DRAW)}
        settings["family"] = family
        began = time.perf_counter()
        fit = gpuhmm.fit(data, self._model, warmup=0, draws=draws, backend=self._backend, progress=False, **settings)
        seconds = time.perf_counter() - began
        self.mean_k = float(fit.posterior["k"][:, -self._sweeps :].mean())
        return seconds


def take_turns(timers: list[Timer], rounds: int) -> list[Timer]:
    for timer in timers * rounds:
        timer.turn()
    return timers
