"""Sample a job's pieces on a Dask cluster."""

import math
import operator
import os
import pickle
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import distributed
import numba
import numpy as np
from toolz import compose

from gpuhmm import __version__, backends
from gpuhmm.backends import Backend
from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles
from gpuhmm.engine.jobs.memory_store import MemoryStore
from gpuhmm.engine.jobs.signals import Stop
from gpuhmm.engine.sampling import trials
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.decisions import Decision
from gpuhmm.engine.sampling.piece import Extent, Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.errors import DamagedError, InputError
from gpuhmm.progress import Report
from gpuhmm.results.file import Tree
from gpuhmm.storage import is_remote, reaching
from gpuhmm.terminal import say

PIECES_EACH = 3  # for a worker, to even out the finish; fewer where those would leave a GPU short of lanes
POLL = 0.5  # seconds
QUEUED = 10  # seconds that a piece waits for a busy worker's device
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
_DEVICE = threading.Lock()  # a worker with several threads still has one GPU, or one set of cores


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"can't reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def on_devices(devices: list[str]) -> Iterator[Any]:
    """A cluster on this machine alone, with a worker for each GPU."""
    options = LOOPBACK | {"nthreads": max(1, (os.cpu_count() or 1) // len(devices)), "memory_limit": 0}
    workers = {
        device: {"cls": distributed.Nanny, "options": options | {"env": {"CUDA_VISIBLE_DEVICES": device}}}
        for device in devices
    }
    scheduler = {"cls": distributed.Scheduler, "options": LOOPBACK | {"port": 0}}
    with (
        distributed.SpecCluster(workers, scheduler, silence_logs=40) as cluster,
        connected(cluster.scheduler_address) as client,
    ):
        yield client


def sample(client: Any, backend: str, store: MemoryStore, report: Report, stop: Stop) -> None:
    """Dask runs a lost worker's piece again.

    A piece is out for each worker, and one more, which an adaptive cluster takes as its cue to grow. Each is cut as it
    is sent, to suit the workers that there are by then.
    """
    if not client.nthreads():
        say("Waiting for a worker to join the cluster.")
    job, topic = store.job, f"gpuhmm-{uuid4().hex}"
    waiting, stopped = store.remaining(), store.stopped
    store.stopped = []  # their workers take up the checkpoints
    report(planned=sum(map(job.first_work, waiting)))
    client.subscribe_topic(topic, partial(_relay, report, defaultdict(Counter)))
    running: dict[Any, Extent] = {}
    try:
        while (waiting or running) and not stop:
            while waiting and len(running) <= (workers := len(client.nthreads())):
                extent = waiting.pop(0)
                if extent.chains == job.chains and not any(extent is other for other in stopped):
                    extent, *rest = _cut(job, extent, _piece_count(job, max(workers, 1), backend))
                    waiting[:0] = rest
                running[_submit(client, partial(_work, job.part(*extent), backend, topic, store.files), topic)] = extent
            time.sleep(POLL / 10)
            for future in [future for future in running if future.done()]:
                store.add(running.pop(future), _result(future))
    finally:
        with suppress(OSError):
            client.cancel(list(running))
            client.unsubscribe_topic(topic)


def try_candidates(client: Any, backend: str, piece: Piece, report: Report) -> Iterator[dict[str, Decision]]:
    """Each worker tries `auto`'s candidates for some of the series."""
    count = min(len(piece.series), _piece_count(piece, max(len(client.nthreads()), 1), backend))
    parts = [piece.part(series, piece.chains) for series in np.array_split(piece.series, count)]
    futures = [_submit(client, partial(_try, part, backend), "gpuhmm-trial") for part in parts]
    try:
        for part, future in zip(parts, futures, strict=True):
            yield from _result(future)
            report(chains=len(part.series))
    finally:
        with suppress(OSError):
            client.cancel(futures)


def _piece_count(job: Piece, workers: int, backend: str) -> int:
    """For the whole job."""
    if len(job.series) < workers:
        return workers
    each = PIECES_EACH if backend == "cpu" else min(max(int(job.gpu_loads / workers), 1), PIECES_EACH)
    return each * workers


def _cut(job: Piece, extent: Extent, count: int) -> list[Extent]:
    """One of the job's `count` pieces comes first. The other series stay together, to be cut when their turn comes."""
    first, *rest = job.part(*extent).split(max(1, round(count * job.first_work(extent) / job.first_work(job.extent))))
    if rest and first.chains == job.chains:
        return [first.extent, Extent(extent.series[len(first.series) :], job.chains)]
    return [piece.extent for piece in (first, *rest)]


def _submit(client: Any, work: partial[Any], topic: str) -> Any:
    """The work is pickled here and unpickled by the worker, so that the scheduler needs no gpuhmm.

    The data goes with it, as scattered data would be lost with its worker.
    """
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return client.submit(compose(operator.call, pickle.loads), _pickled(work), key=f"{topic}-{uuid4().hex}")


def _pickled(work: partial[Any]) -> bytes:
    """A user's family goes by value, since the workers may not have its file."""
    names = {type(family).__module__ for family in work.args[0].model.emission.members()}
    names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [sys.modules[name] for name in names & sys.modules.keys() if not name.startswith("gpuhmm.")]
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(work))


def _result(future: Any) -> Any:
    try:
        return future.result()
    except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
        raise OSError(f"the cluster could not finish a piece of the job: {error}") from None
    except ModuleNotFoundError as error:
        raise InputError(f"a worker lacks {error.name}; install gpuhmm {__version__} on every worker") from None


def _relay(report: Report, seen: dict[str, Counter[str]], event: tuple[float, Any]) -> None:
    """Workers send totals, so that a piece that starts again takes back what it had reported."""
    name, totals = event[1]
    report(**{key: totals.get(key, 0) - seen[name][key] for key in ("done", "planned", "chains")})
    seen[name] = Counter(totals)


@contextmanager
def _device(piece: Piece, backend: str) -> Iterator[Backend]:
    """A worker's backend, once no other piece is using it."""
    if (wanted := piece.attributes["gpuhmm_version"]) != __version__:
        raise InputError(f"a worker has gpuhmm {__version__}, and the client {wanted}")
    if not _DEVICE.acquire(timeout=QUEUED):
        raise distributed.Reschedule  # another worker may be free by now
    try:
        numba.set_num_threads(min(distributed.get_worker().state.nthreads, numba.config.NUMBA_NUM_THREADS))
        yield backends.choose(backend, piece.settings.memory_bytes)
    finally:
        _DEVICE.release()


def _try(piece: Piece, backend: str) -> list[dict[str, Decision]]:
    with _device(piece, backend) as chosen:
        return list(trials.try_candidates(chosen, piece, lambda **progress: None))


def _work(piece: Piece, backend: str, topic: str, files: CheckpointFiles | None) -> Tree:
    with _device(piece, backend) as chosen:
        return _sample_piece(piece, chosen, topic, files if files and _is_reachable(files) else None)


def _is_reachable(files: CheckpointFiles) -> bool:
    """A folder on a disk is the client's if it has the client's lock."""
    with suppress(OSError), reaching(files.folder):
        files.listing()
        return is_remote(files.folder) or (files.folder / "lock").exists()
    return False


def _sample_piece(piece: Piece, backend: Backend, topic: str, files: CheckpointFiles | None) -> Tree:
    worker, totals = distributed.get_worker(), Counter[str]()
    task, every = worker.state.tasks[worker.get_current_task()], piece.settings.checkpoint_every if files else math.inf
    saved = files.newest(piece.extent) if files else None
    run = _restored(piece, saved)
    totals.update(planned=run.work_left() - piece.first_work(piece.extent))
    report_due, save_due = 0.0, time.monotonic() + every

    def pause() -> bool:
        nonlocal report_due
        if time.monotonic() >= report_due:
            report_due = time.monotonic() + POLL
            worker.log_event(topic, (task.key, dict(totals)))
        return task.state == "cancelled" or time.monotonic() >= save_due  # Dask can't stop a thread

    while True:
        run.finish(backend, lambda **progress: totals.update(progress), pause)
        if run.finished:
            worker.log_event(topic, (task.key, dict(totals)))
            return assemble(run)
        if task.state == "cancelled":  # by the client, or by its death
            raise distributed.Reschedule  # in case the client has come back for it
        with suppress(OSError):  # the next may succeed
            saved = files.save(run, saved) if files else None
        save_due = time.monotonic() + every


def _restored(piece: Piece, path: Path | None) -> Run:
    with suppress(DamagedError):
        if path and checkpoint.inspect(path):
            return checkpoint.restore(piece, path)
    return Run(piece)
