"""A ledger in a folder beside the output, from which another process can finish the job.

Its files are never changed, and each is named by its job, so even two runs that share it can't mix their draws.
"""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuhmm.engine import checkpoint
from gpuhmm.engine.job import Extent, Piece
from gpuhmm.engine.ledger import Ledger, Part
from gpuhmm.engine.leg import TOO_LARGE
from gpuhmm.engine.run import Run
from gpuhmm.errors import InputError
from gpuhmm.results.file import Tree, open_tree, write_trees
from gpuhmm.results.merge import differences
from gpuhmm.storage import is_remote

# Earlier releases named a file by its range of series, in the place of `part`.
NAME = re.compile(
    r"(?P<job>\w{12})-(?:part-\w{12}|series-(?P<start>\d+)-(?P<stop>\d+))"
    r"-chains-(?P<first>\d+)-(?P<end>\d+)(?:\.nc|-(?P<count>\d+)\.npz)"
)


def is_finished(output: Path, attributes: dict[str, Any], force: bool) -> bool:
    """Whether the output already holds this job. Anything else there is refused, unless `force`."""
    if not output.exists() or not output.stat().st_size:  # an empty file is a placeholder
        return False
    try:
        tree = open_tree(output)
        problem = differences(tree.attributes, attributes) if "job" in tree.attributes else "it was interrupted"
        if force and _too_large(tree):  # more memory may finish it
            return False
    except InputError:
        problem = "this version can't read it"
    if problem and not force:
        raise InputError(f"{output} holds another result ({problem}); --force replaces it")
    return not problem


def _too_large(tree: Tree) -> list[int]:
    return np.flatnonzero(tree.groups["constant_data"]["failure"].values == TOO_LARGE).tolist()


def _chains_in(name: re.Match[str]) -> range:
    return range(int(name["first"]), int(name["end"]))


@contextmanager
def claimed(output: Path) -> Iterator[Path]:
    """The output's folder, locked if it is on a disk. It is removed on leaving, if nothing is left to resume."""
    folder = output.with_name(f"{output.name}.checkpoint")
    if is_remote(folder):
        yield folder
        return
    folder.mkdir(exist_ok=True)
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


class Folder(Ledger):
    durable = True

    def __init__(self, job: Piece, folder: Path) -> None:
        super().__init__(job)
        self._folder = folder
        self._key = hashlib.sha256(
            json.dumps([json.loads(job.attributes["job"]), job.attributes.get("shard")], sort_keys=True).encode()
        ).hexdigest()[:12]
        self._saved: list[tuple[int, Path]] = []  # checkpoints, the newest last

    @property
    def begun(self) -> bool:
        return bool(self.parts or self._saved)

    def open(self, force: bool) -> None:
        """Take up this job's files. Another job's are refused, or with `force` removed."""
        for name, path in self._files():
            if name["job"] != self._key:
                self._discard(path, force)
            elif name["count"]:
                self._saved.append((int(name["count"]), path))
            else:
                self._take_up(path, _chains_in(name))
        self._saved.sort(key=lambda saved: saved[0])

    def add(self, extent: Extent, tree: Tree) -> None:
        if self.remaining(extent):
            write_trees([tree], path := self._folder / f"{self._name(extent)}.nc")
            self.parts.append(Part(extent, path, np.arange(len(extent.series))))
        else:  # the last goes straight into the output
            super().add(extent, tree)

    def save(self, run: Run) -> None:
        count = self._saved[-1][0] + 1 if self._saved else 0
        checkpoint.save(run, path := self._folder / f"{self._name(run.piece.extent)}-{count}.npz")
        for _, older in self._saved:
            older.unlink(missing_ok=True)
        self._saved = [(count, path)]

    def unfinished(self) -> Run | None:
        """The newest checkpoint, less the series that have been finished since, or that were short of memory."""
        for _, path in self._saved[-1:]:
            name: Any = NAME.fullmatch(path.name)
            series = np.arange(int(name["start"]), int(name["stop"])) if name["start"] else checkpoint.read_series(path)
            if (free := self.free_of(extent := Extent(series, _chains_in(name)))).any():
                run = checkpoint.restore(self.job.part(*extent), path)
                cramped = [member for member, reason in run.draws.failures.items() if reason == TOO_LARGE]
                if (wanted := self._without(extent, free, run.series[cramped])).any():
                    return run if wanted.all() else run.carried_into(run.piece.part(series[wanted], extent.chains))
        return None

    def finish(self, output: Path) -> None:
        write_trees(self.trees(), output, self._folder)
        self.clear()

    def clear(self) -> None:
        for name, path in self._files():
            if name["job"] == self._key:
                path.unlink(missing_ok=True)

    def _take_up(self, path: Path, chains: range) -> None:
        tree = open_tree(path)
        series = self.job.series[[self._places[name] for name in tree.groups["constant_data"]["series"].values]]
        extent = Extent(series, chains)
        if (wanted := self._without(extent, self.free_of(extent), series[_too_large(tree)])).any():
            self.parts.append(Part(Extent(series[wanted], chains), path, np.flatnonzero(wanted)))

    def _without(self, extent: Extent, free: np.ndarray, cramped: np.ndarray) -> np.ndarray:
        """The free series, less those that another process had no memory for: this one may have.

        A piece of some of the chains can't be cut, as other pieces have the same series.
        """
        return free & (~np.isin(extent.series, cramped) if extent.chains == self.job.chains else not len(cramped))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.job.dataset.names)}

    def _name(self, extent: Extent) -> str:
        digest = hashlib.sha256(extent.series.astype("<i8").tobytes()).hexdigest()[:12]
        return f"{self._key}-part-{digest}-chains-{extent.chains.start}-{extent.chains.stop}"

    def _files(self) -> list[tuple[re.Match[str], Path]]:
        paths = sorted(self._folder.iterdir(), key=str) if self._folder.exists() else []
        return [(name, path) for path in paths if (name := NAME.fullmatch(path.name))]

    def _discard(self, path: Path, force: bool) -> None:
        if not force:
            found = open_tree(path).attributes if path.suffix == ".nc" else checkpoint.read_header(path)
            problem = differences(found, self.job.attributes)
            raise InputError(f"{self._folder} holds another unfinished job ({problem}); --force discards it")
        path.unlink()
