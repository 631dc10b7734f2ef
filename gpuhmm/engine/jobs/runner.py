"""See a job through, here or on a cluster, into memory or into a file."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gpuhmm import backends
from gpuhmm.engine.jobs import checkpoint, local, signals
from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles
from gpuhmm.engine.jobs.checkpoint_store import CheckpointStore
from gpuhmm.engine.jobs.memory_store import MemoryStore
from gpuhmm.engine.jobs.one_choice import with_one_choice
from gpuhmm.engine.jobs.outputs import as_begun, claimed, clear_other_jobs, is_finished, with_smaller_budget
from gpuhmm.engine.sampling import trials
from gpuhmm.engine.sampling.decisions import Decision
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.errors import InputError
from gpuhmm.models import Model
from gpuhmm.progress import Report, progress_bar
from gpuhmm.results.file import Tree
from gpuhmm.results.merge import join_series
from gpuhmm.selection.candidates import has_rivals
from gpuhmm.settings import Settings
from gpuhmm.terminal import say


class Executor(NamedTuple):
    description: str
    sample: Callable[[MemoryStore, Report, signals.Stop], None]
    try_candidates: Callable[[Piece, Report], Iterator[dict[str, Decision]]]


ExecutorFor = Callable[[Job], Executor]
Save = Callable[[Piece, Collection[str]], None]  # the decisions for a whole job, of which those named are final


@contextmanager
def executor(
    model: Model, settings: Settings, client: Any, scheduler: str | None, devices: str | None
) -> Iterator[ExecutorFor]:
    """Gives the executor for a whole job. What can't work is refused first, before the data is read."""
    if not (given := sum(option is not None for option in (client, scheduler, devices))):
        if settings.backend == "cuda":
            backends.choose("cuda").compile_ahead(model.sweep())
        yield _here
        return
    if given > 1 or (devices and settings.backend == "cpu"):
        raise InputError(
            "give only one of client, scheduler and devices; and devices are GPUs, not for the cpu backend"
        )
    try:
        from gpuhmm.engine.jobs import cluster
    except ImportError:
        raise InputError("a cluster or several GPUs need Dask: install gpuhmm with the extra `cluster`") from None
    opened: AbstractContextManager[Any] = nullcontext(client)
    if scheduler:
        opened = cluster.connected(scheduler)
    elif devices:
        opened = cluster.on_devices(backends.gpus(devices))
    with opened as connection:

        def on_cluster(job: Job) -> Executor:
            backend = "cuda" if devices else settings.backend
            description = f"a cluster of {len(connection.nthreads())} workers"
            if backend == "auto" and not job.suits_gpu:
                backend = "cpu"
                description = f"the CPUs of {description}, as a job this small should be slower on GPUs"
            sample = partial(cluster.sample, connection, backend)
            return Executor(description, sample, partial(cluster.try_candidates, connection, backend))

        yield on_cluster


def _here(job: Job) -> Executor:
    backend = backends.choose(job.settings.backend, job.settings.memory_bytes, job.suits_gpu)
    return Executor(backend.description, partial(local.sample, backend), partial(trials.try_candidates, backend))


def into_memory(job: Job, executor_for: ExecutorFor, progress: bool) -> Tree:
    """Sample the job and return its result. After Ctrl-C, the result has the draws so far."""
    where = executor_for(job)
    store = MemoryStore(_decided(job, where, progress).shard())
    stop = _sample(store, where, progress)
    store.abandon_remaining(job.settings.stages())
    tree = join_series(list(store.trees()))
    if stop:
        if (tree.groups["constant_data"]["failure"].values != "").all():
            stop.obey()
        del tree.attributes["job"]  # or a saved copy would pass for the finished job
        say("Interrupted; these are the draws so far.")
    return tree


def into_file(
    job: Job, executor_for: ExecutorFor, progress: bool, output: Path, force: bool, carry_on: Callable[[Tree, Job], Job]
) -> bool:
    """Returns whether there was anything to do. `carry_on` continues a result that had a smaller budget."""
    with claimed(output) as path:
        job = as_begun(job, output, path, force)
        if earlier := None if force else with_smaller_budget(output, job.attributes):
            job = carry_on(earlier, job)
        elif is_finished(output, job.attributes, force):
            CheckpointFiles.of(path, job.attributes).clear()
            return False
        clear_other_jobs(path, job.attributes, force)
        where = executor_for(job)
        save = partial(_save_decisions, CheckpointFiles.of(path, job.attributes))
        whole = _decided(job, where, progress, save)
        folder = CheckpointStore(whole.shard(), path)
        folder.open()
        save(whole, whole.dataset.names)
        if earlier:
            folder.keep_from(output)
            if progress:
                say(f"Going on with the {len(job.warm):,} series of {output} that have not converged.")
        elif progress and (len(folder.parts) > bool(job.kept) or folder.stopped):
            say(f"Resuming from {path}.")
        stop = _sample(folder, where, progress)
        if folder.remaining():
            say(f"Stopped. The same command carries on from {path}.")
            stop.obey()
        folder.finish(output)
        return True


def _save_decisions(files: CheckpointFiles, whole: Piece, settled: Collection[str]) -> None:
    try:
        checkpoint.save_decisions(whole, settled, files.decisions)
    except OSError as error:
        say(f"A checkpoint failed ({error.strerror}). The run goes on.")


def _decided(job: Job, where: Executor, progress: bool, save: Save | None = None) -> Piece:
    if getattr(job.model.emission, "alike", False):
        job = with_one_choice(job, partial(_tried, where=where, progress=False))
    return _tried(job, where, progress, save)


def _tried(job: Job, where: Executor, progress: bool, save: Save | None = None) -> Piece:
    """The whole job, once `auto` has tried its candidates for the series of this shard that aren't yet settled.

    That may take long, so what is decided is saved as often as a checkpoint is, and on Ctrl-C.
    """
    whole = Piece.whole(job)
    own = whole.shard()
    if progress:
        say(f"Read {own.dataset.describe()}.")
    is_open = [
        name not in job.settled and bool(first.priors) and has_rivals(job.model.emission, first.choice)
        for name, first in zip(own.dataset.names, own.decisions, strict=True)
    ]
    if not (job.model.ordered and any(is_open)):
        return whole
    piece = own.part(own.series[is_open], range(trials.PILOT.chains))
    firsts = dict(zip(whole.dataset.names, whole.decisions, strict=True))
    decided: dict[str, Decision] = {}

    def so_far() -> Piece:
        return (
            Piece.whole(replace(job, settled=firsts | decided)) if any(own.tried for own in decided.values()) else whole
        )

    due = time.monotonic() + job.settings.checkpoint_every
    try:
        with progress_bar(progress, len(piece.series), 1, bounded=False, task="tried") as report:
            for more in where.try_candidates(piece, report):
                decided |= more
                if save and time.monotonic() >= due:
                    save(so_far(), {*job.settled, *decided})
                    due = time.monotonic() + job.settings.checkpoint_every
    except KeyboardInterrupt:
        if save and decided:
            save(so_far(), {*job.settled, *decided})
        raise
    return so_far()


def _sample(store: MemoryStore, where: Executor, progress: bool) -> signals.Stop:
    job = store.job
    if progress:
        if tried := job.describe_trials():
            say(tried)
        say(f"Fitting the {job.model.kind} model with {job.describe_families()} on {where.description}.")
    with (
        signals.deferred(store.files is not None) as stop,
        progress_bar(progress, len(job.series), len(job.chains), job.settings.fixed) as report,
    ):
        report(chains=sum(part.extent.size for part in store.parts))
        where.sample(store, report, stop)
    return stop
