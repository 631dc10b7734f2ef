"""A job's finished parts and checkpoints, in a folder beside the output, from which another process can go on."""

import math
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles, File
from gpuhmm.engine.jobs.memory_store import MemoryStore, Part
from gpuhmm.engine.jobs.outputs import too_large
from gpuhmm.engine.sampling.epoch import TOO_LARGE
from gpuhmm.engine.sampling.piece import Extent, Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.errors import DamagedError
from gpuhmm.results.file import Tree, write_trees
from gpuhmm.results.merge import choices_in
from gpuhmm.results.reading import open_tree
from gpuhmm.results.selection import read_series, verify
from gpuhmm.selection.choice import Choice
from gpuhmm.storage import is_remote, remove
from gpuhmm.terminal import say


class CheckpointStore(MemoryStore):
    files: CheckpointFiles

    def __init__(self, job: Piece, folder: Path) -> None:
        super().__init__(job)
        self.files = CheckpointFiles.of(folder if is_remote(folder) else folder.absolute(), job.attributes)
        self._checkpoints: dict[tuple[int, int], tuple[Path, np.ndarray]] = {}  # of `stopped`, with all their series
        self._latest: Path | None = None  # the checkpoint of the run in this process

    def open(self) -> None:
        """Take up this job's files, less any that is damaged."""
        ours = self.files.listing()
        for file in sorted(ours, key=lambda file: -math.inf if file.number is None else -file.number):
            try:
                self._take_up_part(file) if file.number is None else self._take_up_checkpoint(file)
            except DamagedError as error:
                say(f"{error}. Its work will be done again.")
                remove(file.path)

    def keep_from(self, output: Path) -> None:
        """Take the series with no warm start as they are in an earlier result of the job."""
        kept = ~np.isin(self.job.dataset.names, list(self.job.warm)) & self.free_of(self.job.extent)
        self._add_stored(output, self.job.extent, kept)

    def begin(self, extent: Extent) -> Run:
        """Restore it from its checkpoint. Series that were short of memory start again, as there may now be more."""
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
        self.files.clear()

    def _take_up_part(self, file: File) -> None:
        verify(tree := open_tree(file.path))
        series = self.job.series[[self._places[name] for name in tree.groups["constant_data"]["series"].values]]
        self._check_choices(file, series, choices_in(tree))
        extent = Extent(series, file.chains)
        self._add_stored(file.path, extent, self.free_of(extent) & self._without(extent, series[too_large(tree)]))

    def _check_choices(self, file: File, series: np.ndarray, stored: list[str]) -> None:
        """They can differ only if the job's decisions were lost, and `auto` then chose otherwise."""
        ours = self.job.choices[np.searchsorted(self.job.series, series)]
        if stored and list(map(Choice.from_json, stored)) != list(ours):
            raise DamagedError(f"{file.path} has other families than this run")

    def _add_stored(self, path: Path, extent: Extent, wanted: np.ndarray) -> None:
        """Count the wanted series of a results file as done."""
        if wanted.any():
            done = Extent(extent.series[wanted], extent.chains)
            self.parts.append(Part(done, partial(_read, path), np.flatnonzero(wanted)))

    def _take_up_checkpoint(self, file: File) -> None:
        """Take up its series, except those that have been finished since or that a newer checkpoint has."""
        header, series = checkpoint.inspect(file.path)
        self._check_choices(file, series, header.get("choices", []))
        if (free := self.free_of(Extent(series, file.chains))).any():
            self.stopped.append(extent := Extent(series[free], file.chains))
            self._checkpoints[_key(extent)] = file.path, series
        else:
            remove(file.path)

    def _without(self, extent: Extent, cramped: np.ndarray) -> np.ndarray:
        """A mask of its other series. A piece of some of the chains goes whole, as others have the same series."""
        others = ~np.isin(extent.series, cramped)
        return others if extent.chains == self.job.chains else others & others.all()

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.job.dataset.names)}


def _key(extent: Extent) -> tuple[int, int]:
    return extent.series[0], extent.chains.start


def _read(path: Path, places: np.ndarray) -> Tree:
    return read_series(open_tree(path), places)
