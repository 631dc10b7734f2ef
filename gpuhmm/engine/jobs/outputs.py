"""What is already at a job's output: a finished result, an unfinished run, or another process at work."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.checkpoint_files import DECISIONS, CheckpointFiles
from gpuhmm.engine.sampling.epoch import TOO_LARGE
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.errors import DamagedError, InputError
from gpuhmm.migration import checkpoints as migration
from gpuhmm.results.file import Tree
from gpuhmm.results.identity import BUDGET_KEY, differences
from gpuhmm.results.reading import open_tree
from gpuhmm.results.selection import verify
from gpuhmm.settings import BUDGET
from gpuhmm.storage import is_remote, remove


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
    return not (force and too_large(tree))  # more memory may finish it


def with_smaller_budget(output: Path, attributes: dict[str, Any]) -> Tree | None:
    """The output, if it holds this job finished under a lower `max_sweeps`."""
    with suppress(InputError):
        tree = open_tree(output)
        budgets = [json.loads(one.get("job", "{}")).get(BUDGET_KEY, BUDGET) for one in (tree.attributes, attributes)]
        grown = budgets[0] < budgets[1] and "job" in tree.attributes
        if grown and not differences(tree.attributes, attributes, BUDGET_KEY):
            verify(tree)
            return tree
    return None


def as_begun(job: Job, output: Path, folder: Path, force: bool) -> Job:
    """The job with all that was decided when it was begun here, if it was."""
    stored = [file.path for file in CheckpointFiles(folder, "").listing()]
    decisions = list(folder.glob(f"*{DECISIONS}"))
    for path in [*decisions, *stored, output]:
        with suppress(InputError):  # a damaged file is reported when its work is taken up
            is_result = path == output or path.suffix == ".nc"
            header = open_tree(path).attributes if is_result else checkpoint.inspect(path)[0]
            begun = migration.as_begun(job, header)
            may_go_on = not (force and path == output)  # to a larger budget
            if not differences(header, begun.attributes, BUDGET_KEY * may_go_on):
                if path in decisions:
                    found = checkpoint.load_decisions(job.dataset, path)
                else:
                    found = migration.decisions_of(begun, header)
                return replace(begun, settled={**job.settled, **found})
    return job


def clear_other_jobs(folder: Path, attributes: dict[str, Any], force: bool) -> None:
    """Another job's checkpoints are refused, or with `force` removed."""
    files = CheckpointFiles.of(folder, attributes)
    for file in (file for file in files.listing() if file.job != files.key):
        if not force:
            try:
                found = open_tree(file.path).attributes if file.number is None else checkpoint.inspect(file.path)[0]
                problem = differences(found, attributes)
            except DamagedError as error:
                problem = str(error)
            raise InputError(f"{folder} holds another unfinished job ({problem}); --force discards it")
        remove(file.path)
    for path in set(folder.glob(f"*{DECISIONS}")) - {files.decisions}:  # no draws depend on them now
        remove(path)


def too_large(tree: Tree) -> list[int]:
    return np.flatnonzero(tree.groups["constant_data"]["failure"].values == TOO_LARGE).tolist()


@contextmanager
def claimed(output: Path) -> Iterator[Path]:
    """The output's folder of checkpoints, locked if it is on a disk. It is removed if nothing is left to resume."""
    folder = output.with_name(f"{output.name}.checkpoint")
    if is_remote(folder):
        yield folder
        return
    private = output.exists() and not output.stat().st_mode & 0o044  # checkpoints hold the data too
    folder.mkdir(0o700 if private else 0o777, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", timeout=0, fallback_to_soft=False)  # a soft lock could outlive a crash
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing {output}") from None
    except OSError:
        pass  # this file system has no locks, as in mounted object storage
    try:
        for leftover in folder.glob(".*.partial.*"):
            leftover.unlink()
        yield folder
    finally:
        idle = all(path.name == "lock" for path in folder.glob("*"))
        lock.release()
        with suppress(OSError):  # another run has just begun
            for path in folder.glob("lock") if idle else ():
                path.unlink()
            folder.rmdir()
