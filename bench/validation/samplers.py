"""The simulations, which set the beam sampler against one-site Gibbs from the same random paths."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from matplotlib.figure import Figure

from bench.gibbs import Gibbs
from bench.validation.common import Rows, configured, hamming, save
from gpuhmm import Gaussian, InfiniteHMM, TelescopingHMM, backends, plots
from gpuhmm.backends.ops import Op
from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.options import Reading
from gpuhmm.engine.sampling.batch import Batch
from gpuhmm.engine.sampling.chain_state import ChainState
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.engine.sampling.start import start
from gpuhmm.results.diagnostics import Diagnostics
from gpuhmm.settings import Settings

STARTING_STATES = 20
EMISSIONS = np.array([[0, 3, 3], [4, 1, 1], [3, 0, 3], [2, 2, 2]]) / 6  # of the cycle's states
MEANS = {"far": [-2, 4, 1, -0.5], "close": [-1, 0.5, -0.5, 0]}
GOOD_ERROR = 0.1


class Engine:
    """gpuhmm's chains, from given paths and a sweep at a time."""

    def __init__(self, values: np.ndarray, model: Any, paths: np.ndarray) -> None:
        piece = Piece.whole(Job.of(from_arrays(values, model.reading(Reading())), model, Settings()))
        batch = Batch.whole(piece.members()[0], len(paths), seed=0)
        chain_state = ChainState.unstarted(np.arange(len(paths)))
        chain_state.chains["span"] = batch.chains["span"]
        chain_state.chains["k"] = chain_state.chains["k_plus"] = STARTING_STATES
        for name, concentration in model.concentrations.items():
            chain_state.chains[name] = concentration.start
        padded = np.pad(paths, ((0, 0), (0, batch.chains["span"][0] - len(values))), constant_values=-1)
        states = np.tile(
            np.append(-np.log(STARTING_STATES + 1), batch.stacked("parameters")), (len(paths) * STARTING_STATES, 1)
        )
        chain_state = ChainState(
            chain_state.chains, np.repeat(batch.stacked("shared"), len(paths), axis=0), padded.ravel(), states
        )
        self._workspace = backends.choose("cpu").open(piece.family, model.sliced)
        self._scheduler, self._model, self._shape = (
            start(self._workspace, batch, model, chain_state),
            model,
            paths.shape,
        )
        self.predecessors: list[float] = []

    @property
    def paths(self) -> np.ndarray:
        return self._workspace.read("paths").reshape(self._shape[0], -1)[:, : self._shape[1]]

    def sweep(self, counting: bool = False) -> None:
        scheduler, ops = self._scheduler, self._model.sweep()
        scheduler.finish_at(scheduler.chains["sweep"] + 1)
        if counting:  # while the rows are those that the paths were drawn under
            scheduler.run(*ops[: ops.index(Op.CHECK_ROOM) + 1])
            scheduler.look()
            scheduler.run(*ops[ops.index(Op.CHECK_ROOM) : ops.index(Op.RECORD)])
            self._count_predecessors()
            scheduler.sweep(ops[ops.index(Op.RECORD) :], 1)
        while scheduler.sweeps_left.any():
            scheduler.sweep(ops, 1)

    def _count_predecessors(self) -> None:
        """The mean number of open transitions into a state that the filter can reach."""
        rows, slices, found = self._workspace.read("rows"), self._workspace.read("slices"), []
        for chain in self._workspace.read("chains"):
            own = rows[chain["cells"] :][: (chain["k"] + 1) * chain["room"]].reshape(-1, chain["room"])[:, : chain["k"]]
            reached = own[0] > slices[chain["path"]]
            for level in slices[chain["path"] + 1 :][: self._shape[1] - 1]:
                ways = (own[1:][reached] > level).sum(axis=0)
                found.append(ways[reached := ways > 0].mean())
        self.predecessors.append(float(np.mean(found)))


class Course(NamedTuple):
    """Each but `seconds` is [sweep, chain]."""

    errors: np.ndarray
    changes: np.ndarray
    seconds: np.ndarray  # [sweep]: so far, for one chain


def samplers(values: np.ndarray, model: InfiniteHMM, chains: int, default: bool = False) -> Iterator[tuple[str, Any]]:
    """Each has had its code compiled. Without `default`, they all have the same posterior."""
    paths = np.random.default_rng(1).integers(STARTING_STATES, size=(chains, len(values)))
    makers = {
        "Gibbs": lambda: Gibbs(values, model, paths),
        "Beam": lambda: Engine(values, replace(model, moves=False), paths),
        "Beam with split-merge": lambda: Engine(values, model, paths),
    }
    for name, make in (
        makers | ({"Default": lambda: Engine(values, TelescopingHMM(Gaussian()), paths)} if default else {})
    ).items():
        make().sweep()
        yield name, make()


def follow(sampler: Any, truth: np.ndarray, sweeps: int, every: int = 1) -> Course:
    errors, changes, seconds, spent = [], [], [], 0.0
    for sweep in range(1, sweeps + 1):
        began = time.perf_counter()
        sampler.sweep()
        spent += time.perf_counter() - began
        changes.append((np.diff(paths := sampler.paths) != 0).sum(axis=1))
        if sweep % every == 0:
            errors.append([hamming(path, truth) for path in paths])
            seconds.append(spent / len(paths))
    return Course(np.array(errors), np.array(changes), np.array(seconds))


def regimes(length: int, stay: float, cyclic: bool = False) -> np.ndarray:
    """The first of the seeded paths that visits all four states."""
    for seed in range(1000):
        random = np.random.default_rng(seed)
        path = np.cumsum((random.random(length) > stay) * (1 if cyclic else random.integers(1, 4, length))) % 4
        if len(set(path)) == 4:
            return path
    raise AssertionError


def noisy(truth: np.ndarray, means: str) -> np.ndarray:
    return np.random.default_rng(2).normal(np.array(MEANS[means])[truth], 0.5)


def cyclic(folder: Path) -> Rows:
    truth, figure = regimes(800, 0.01, cyclic=True), Figure((11, 2.8), layout="constrained")
    values = (np.random.default_rng(2).random((len(truth), 1)) > EMISSIONS.cumsum(axis=1)[truth]).sum(axis=1)
    rows = [["Prior", "Gibbs", "Beam", "Beam with split-merge", "Beam's predecessors at sweeps 1, 20 and 100"]]
    for prior, axes in zip(("vague", "strong", "fixed"), figure.subplots(1, 3, sharey=True), strict=True):
        model = configured(f"cyclic_{prior}")[0]
        courses = {name: follow(sampler, truth, 1500, 10) for name, sampler in samplers(values, model, 20)}
        beam = dict(samplers(values, model, 20))["Beam"]
        for sweep in range(1, 101):
            beam.sweep(counting=sweep in (1, 20, 100))
        rows.append(
            [
                prior,
                *(_errors_at(own, (25, 150)) for own in courses.values()),
                ", ".join(f"{n:.1f}" for n in beam.predecessors),
            ]
        )
        _draw(axes, courses, f"{prior} prior", 10)
    _finish(figure, "cyclic")
    return rows


def persistent(folder: Path) -> Rows:
    rows, figure = (
        [["Means", "Stay", "Gibbs", "Beam", "Beam with split-merge"]],
        Figure((11, 4.8), layout="constrained"),
    )
    for means, panels in zip(MEANS, figure.subplots(2, 3, sharex=True, sharey=True), strict=True):
        for stay, axes in zip((0.75, 0.95, 0.999), panels, strict=True):
            truth = regimes(4000, stay)
            own = samplers(noisy(truth, means), configured("persistent")[0], 60)
            courses = {name: follow(sampler, truth, 250, 10) for name, sampler in own}
            rows.append([means, stay, *(_errors_at(course, (5, 25)) for course in courses.values())])
            _draw(axes, courses, f"{means} means, stay {stay}", 10)
    _finish(figure, "persistent")
    return rows


def efficiency(folder: Path) -> Rows:
    """On one core. Effective samples are of the number of change points, over the second half of each chain."""
    threads, truth = numba.get_num_threads(), regimes(10_000, 0.995)
    rows = [["Means", "Sampler", "ms a sweep", "Seconds to 10% error", "Final error", "R-hat", "ESS", "ESS a second"]]
    numba.set_num_threads(1)
    for means in MEANS:
        for name, sampler in samplers(noisy(truth, means), configured("persistent")[0], 16, default=True):
            errors, changes, seconds = follow(sampler, truth, 2000, 5)
            reached = np.median(
                np.where((errors < GOOD_ERROR).any(axis=0), seconds[(errors < GOOD_ERROR).argmax(axis=0)], np.inf)
            )
            found, later = (
                Diagnostics(changes[1000:].T[None].astype(float)),
                seconds[-1] - seconds[len(seconds) // 2 - 1],
            )
            speed = f"{later:.2f}", f"{reached:.2f}" if reached < np.inf else f"over {seconds[-1]:.0f}"
            mixing = (
                f"{found.rhat()[0]:.2f}",
                f"{found.bulk_ess()[0]:,.0f}",
                f"{found.bulk_ess()[0] / (16 * later):,.1f}",
            )
            rows.append([means, name, *speed, f"{np.median(errors[-1]):.1%}", *mixing])
    numba.set_num_threads(threads)
    return rows


def _errors_at(course: Course, checks: tuple[int, ...]) -> str:
    return ", ".join(f"{np.median(course.errors[check - 1]):.0%}" for check in checks)


def _draw(axes: Any, courses: dict[str, Course], title: str, every: int) -> None:
    for place, (name, course) in enumerate(courses.items()):
        sweeps, (low, middle, high) = (
            every * np.arange(1, len(course.errors) + 1),
            np.percentile(course.errors, [25, 50, 75], axis=1),
        )
        axes.plot(sweeps, middle, color=plots.colour(place), label=name)
        axes.fill_between(sweeps, low, high, color=plots.colour(place), alpha=0.2, linewidth=0)
    axes.set_title(title, fontsize="medium")


def _finish(figure: Figure, name: str) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    figure.supxlabel("sweep", fontsize="medium")
    figure.supylabel("share of steps wrong", fontsize="medium")
    save(figure, name)
