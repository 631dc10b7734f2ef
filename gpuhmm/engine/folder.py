"""A ledger in a folder beside the output, from which another process can finish the job.

Its files are never changed, and each is named by its job, so even two runs that share it can't mix their draws.
"""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpuhmm.engine import checkpoint
from gpuhmm.engine.job import Extent, Piece
from gpuhmm.engine.ledger import Ledger, gaps
from gpuhmm.engine.leg import TOO_LARGE
from gpuhmm.engine.run import Run
from gpuhmm.errors import InputError
from gpuhmm.results.excerpt import Excerpt
from gpuhmm.results.file import Tree, open_tree, write_trees
from gpuhmm.results.merge import differences
from gpuhmm.storage import is_remote

NAME = re.compile(r"(?P<job>\w{12})-series-(\d+)-(\d+)-chains-(\d+)-(\d+)(\.nc|-(?P<count>\d+)\.npz)")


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
        self._saved: list[tuple[int, Extent, Path]] = []  # checkpoints, the newest last
        self._cramped: Extent | None = None  # of the restored run, if an earlier process left a series short of memory

    @property
    def begun(self) -> bool:
        return bool(self.parts or self._saved)

    def open(self, force: bool) -> None:
        """Take up this job's files. Another job's are refused, or with `force` removed."""
        for name, path in self._files():
            bounds = [int(bound) for bound in name.groups()[1:5]]
            extent = Extent(range(*bounds[:2]), range(*bounds[2:]))
            if name["job"] != self._key:
                self._discard(path, force)
            elif name["count"]:
                self._saved.append((int(name["count"]), extent, path))
            else:
                self._take_up(extent, path)
        self._saved.sort(key=lambda saved: saved[0])

    def add(self, piece: Piece, tree: Tree) -> None:
        path = self._folder / f"{self._name(piece)}.nc"
        if piece.extent == self._cramped:
            write_trees([tree], path)
            self._cramped = None
            self._take_up(piece.extent, path)
        elif self.remaining(piece.extent):
            write_trees([tree], path)
            self.parts[piece.extent] = Excerpt(path, 0, len(piece.series))
        else:  # the last goes straight into the output
            super().add(piece, tree)

    def save(self, run: Run) -> None:
        count = self._saved[-1][0] + 1 if self._saved else 0
        checkpoint.save(run, path := self._folder / f"{self._name(run.piece)}-{count}.npz")
        for _, _, older in self._saved:
            older.unlink(missing_ok=True)
        self._saved = [(count, run.piece.extent, path)]

    def unfinished(self) -> Run | None:
        for _, extent, path in self._saved[-1:]:
            if self.is_free(extent):
                run = checkpoint.restore(self.job.part(*extent), path)
                self._cramped = extent if TOO_LARGE in run.draws.failures.values() else None
                return run
        return None

    def finish(self, output: Path) -> None:
        write_trees(self.trees(), output, self._folder)
        self.clear()

    def clear(self) -> None:
        for name, path in self._files():
            if name["job"] == self._key:
                path.unlink(missing_ok=True)

    def _take_up(self, extent: Extent, path: Path) -> None:
        """A finished piece, less the series that another process had no memory for: this one may have."""
        series, chains = extent
        cramped = [series[place : place + 1] for place in _too_large(open_tree(path))]
        if cramped and chains != self.job.chains:  # it can't be cut, as other pieces have the same series
            return
        for own in gaps(series, cramped):
            if self.is_free(Extent(own, chains)):
                self.parts[Extent(own, chains)] = Excerpt(path, own.start - series.start, own.stop - series.start)

    def _name(self, piece: Piece) -> str:
        series, chains = piece.extent
        return f"{self._key}-series-{series.start}-{series.stop}-chains-{chains.start}-{chains.stop}"

    def _files(self) -> list[tuple[re.Match[str], Path]]:
        paths = sorted(self._folder.iterdir(), key=str) if self._folder.exists() else []
        return [(name, path) for path in paths if (name := NAME.fullmatch(path.name))]

    def _discard(self, path: Path, force: bool) -> None:
        if not force:
            found = open_tree(path).attributes if path.suffix == ".nc" else checkpoint.read_header(path)
            problem = differences(found, self.job.attributes)
            raise InputError(f"{self._folder} holds another unfinished job ({problem}); --force discards it")
        path.unlink()
