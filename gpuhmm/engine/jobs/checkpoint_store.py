"""A job's finished parts and checkpoints, in a folder beside the output, from which another process can go on."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles, File
from gpuhmm.engine.jobs.memory_store import MemoryStore, Part
from gpuhmm.engine.sampling.epoch import TOO_LARGE
from gpuhmm.engine.sampling.piece import Extent, Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.engine.sampling.settings import BUDGET
from gpuhmm.errors import DamagedError, InputError
from gpuhmm.results.file import Tree, write_trees
from gpuhmm.results.merge import differences
from gpuhmm.results.reading import open_tree
from gpuhmm.results.selection import read_series, verify
from gpuhmm.storage import is_remote, remove
from gpuhmm.terminal import say

BUDGET_KEY = "run.max_sweeps"


def is_finished(output: Path, attributes: dict[str, Any], force: bool) -> bool:
    """Whether the output already holds this job, whole. Anything else there is refused, unless `force`."""
    if not output.exists() or not output.stat().st_size:  # an empty file is a placeholder
        return False
    try:
        tree = open_tree(output)
        problem = differences(tree.attributes, attributes) if "job" in tree.attributes else "it was interrupted"
        if problem:
            raise InputError(f"{output} holds another result ({problem})")
        verify(tree)
    except InputError as error:
        if force:
            return False
        raise InputError(f"{error}; --force replaces it") from None
    return not (force and _too_large(tree))  # more memory may finish it


def with_smaller_budget(output: Path, attributes: dict[str, Any]) -> Tree | None:
    """The output, if it holds this job finished under a lower `max_sweeps`."""
    with suppress(InputError):
        tree = open_tree(output)
        budgets = [json.loads(one.get("job", "{}")).get(BUDGET_KEY, BUDGET) for one in (tree.attributes, attributes)]
        if (
            budgets[0] < budgets[1]
            and "job" in tree.attributes
            and not differences(tree.attributes, attributes, BUDGET_KEY)
        ):
            verify(tree)
            return tree
    return None


def as_begun(job: Piece, output: Path, folder: Path) -> Piece:
    """The job under an earlier release's defaults, if that release began or finished it here."""
    for path in [output, *(file.path for file in CheckpointFiles(folder, "").listing()[:1])]:
        with suppress(InputError):
            stored = (
                checkpoint.inspect(path)[0] if path.suffix == ".npz" and path != output else open_tree(path).attributes
            )
            if not differences(stored, (earlier := job.under(stored["sampler_version"])).attributes, BUDGET_KEY):
                return earlier
    return job


def _too_large(tree: Tree) -> list[int]:
    return np.flatnonzero(tree.groups["constant_data"]["failure"].values == TOO_LARGE).tolist()


@contextmanager
def claimed(output: Path) -> Iterator[Path]:
    """The output's folder, locked if it is on a disk. It is removed on leaving, if nothing is left to resume."""
    folder = output.with_name(f"{output.name}.checkpoint")
    if is_remote(folder):
        yield folder
        return
    private = output.exists() and not output.stat().st_mode & 0o044  # checkpoints hold the data too
    folder.mkdir(0o700 if private else 0o777, exist_ok=True)
    # SQLite's is the standard library's one portable file lock, and the system drops it with the process.
    with closing(sqlite3.connect(folder / "lock", timeout=0)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise InputError(f"another run is writing {output}") from None
            # Otherwise this file system has no locks, as in object storage.
        for leftover in folder.glob(".*.partial.*"):
            leftover.unlink()
        try:
            yield folder
        finally:
            if {path.name for path in folder.glob("*")} == {"lock"}:
                lock.close()
                with suppress(OSError):  # another run has just begun
                    (folder / "lock").unlink()
                    folder.rmdir()


class CheckpointStore(MemoryStore):
    files: CheckpointFiles

    def __init__(self, job: Piece, folder: Path) -> None:
        super().__init__(job)
        self.files = CheckpointFiles.of(folder if is_remote(folder) else folder.absolute(), job.attributes)
        self._checkpoints: dict[tuple[int, int], tuple[Path, np.ndarray]] = {}  # of `stopped`, with all their series
        self._latest: Path | None = None  # the checkpoint of the run in this process

    def open(self, force: bool) -> None:
        """Take up this job's files, less any that is damaged. Another job's are refused, or with `force` removed."""
        files = self.files.listing()
        for file in (file for file in files if file.job != self.files.key):
            if not force:
                self._refuse(file)
            remove(file.path)
        ours = [file for file in files if file.job == self.files.key]
        for file in sorted(ours, key=lambda file: -math.inf if file.number is None else -file.number):
            try:
                attributes = self._take_up_part(file) if file.number is None else self._take_up_checkpoint(file)
            except DamagedError as error:
                say(f"{error}. Its work will be done again.")
                remove(file.path)
            else:
                self.job = self.job.under(attributes["sampler_version"])

    def keep_from(self, output: Path) -> None:
        """Take the series with no warm start as they are in an earlier result of the job."""
        kept = ~np.isin(self.job.dataset.names, list(self.job.warm)) & self.free_of(self.job.extent)
        if kept.any():
            self.parts.append(
                Part(Extent(self.job.series[kept], self.job.chains), partial(_read, output), np.flatnonzero(kept))
            )

    def begin(self, extent: Extent) -> Run:
        """From its checkpoint, less the series that were short of memory in that process: this one may have more."""
        if not any(extent is other for other in self.stopped):
            return super().begin(extent)
        self.stopped = [other for other in self.stopped if other is not extent]
        self._latest, series = self._checkpoints[_key(extent)]
        run = checkpoint.restore(self.job.part(series, extent.chains), self._latest)
        cramped = [member for member, reason in run.draws.failures.items() if reason == TOO_LARGE]
        wanted = extent.series[self._without(extent, run.series[cramped])]
        if len(wanted) == len(series):
            return run
        return run.carried_into(self.job.part(wanted, extent.chains)) if len(wanted) else super().begin(extent)

    def add(self, extent: Extent, tree: Tree) -> None:
        super().add(extent, tree)
        if not self.remaining():  # the last goes straight into the output
            return
        try:
            write_trees([tree], path := self.files.folder / f"{self.files.stem(extent)}.nc")
        except OSError as error:
            if not is_remote(self.files.folder):  # a disk that is full stays so
                raise
            say(f"{error.strerror}. Those results are held in memory instead.")
        else:
            self.parts[-1] = self.parts[-1]._replace(read=partial(_read, path))

    def save(self, run: Run) -> None:
        self._latest = self.files.save(run, self._latest)

    def finish(self, output: Path) -> None:
        write_trees(self.trees(), output, self.files.folder)
        self.clear()

    def clear(self) -> None:
        for file in self.files.listing():
            if file.job == self.files.key:
                remove(file.path)

    def _take_up_part(self, file: File) -> dict[str, Any]:
        verify(tree := open_tree(file.path))
        series = self.job.series[[self._places[name] for name in tree.groups["constant_data"]["series"].values]]
        extent = Extent(series, file.chains)
        if (wanted := self.free_of(extent) & self._without(extent, series[_too_large(tree)])).any():
            self.parts.append(
                Part(Extent(series[wanted], file.chains), partial(_read, file.path), np.flatnonzero(wanted))
            )
        return tree.attributes

    def _take_up_checkpoint(self, file: File) -> dict[str, Any]:
        """Less the series that have been finished since, or that a newer checkpoint has."""
        header, series = checkpoint.inspect(file.path)
        series = series if file.series is None else file.series
        if (free := self.free_of(Extent(series, file.chains))).any():
            self.stopped.append(extent := Extent(series[free], file.chains))
            self._checkpoints[_key(extent)] = file.path, series
        else:
            remove(file.path)
        return header

    def _without(self, extent: Extent, cramped: np.ndarray) -> np.ndarray:
        """A mask of its other series. A piece of some of the chains goes whole, as others have the same series."""
        others = ~np.isin(extent.series, cramped)
        return others if extent.chains == self.job.chains else others & others.all()

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.job.dataset.names)}

    def _refuse(self, file: File) -> None:
        try:
            found = open_tree(file.path).attributes if file.number is None else checkpoint.inspect(file.path)[0]
            problem = differences(found, self.job.attributes)
        except DamagedError as error:
            problem = str(error)
        raise InputError(f"{self.files.folder} holds another unfinished job ({problem}); --force discards it")


def _key(extent: Extent) -> tuple[int, int]:
    return extent.series[0], extent.chains.start


def _read(path: Path, places: np.ndarray) -> Tree:
    return read_series(open_tree(path), places)
