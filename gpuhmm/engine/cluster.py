"""Sample a job's pieces on a Dask cluster."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import distributed
import numba

from gpuhmm import __version__, backends
from gpuhmm.engine.assemble import assemble
from gpuhmm.engine.job import Piece
from gpuhmm.engine.ledger import Ledger
from gpuhmm.engine.run import Run
from gpuhmm.engine.signals import Stop
from gpuhmm.errors import InputError
from gpuhmm.progress import Report, say
from gpuhmm.results.file import Tree

PIECES_EACH = 3  # for a worker: more would even out the finish, but leave a GPU short of lanes
POLL = 0.5  # seconds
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
        own: {"cls": distributed.Nanny, "options": options | {"env": {"CUDA_VISIBLE_DEVICES": own}}} for own in devices
    }
    scheduler = {"cls": distributed.Scheduler, "options": LOOPBACK | {"port": 0}}
    with (
        distributed.SpecCluster(workers, scheduler, silence_logs=40) as cluster,
        connected(cluster.scheduler_address) as client,
    ):
        yield client


def sample(client: Any, backend: str, ledger: Ledger, report: Report, stop: Stop) -> None:
    """Dask runs a lost worker's piece again. One is sent for each worker at a time, so that none waits on another."""
    if not client.nthreads():
        say("Waiting for a worker to join the cluster.")
    while not (stop or client.nthreads()):
        time.sleep(POLL)
    pieces, topic = _cut(ledger, len(client.nthreads())), f"gpuhmm-{uuid4().hex}"
    report(planned=sum(piece.first_work(piece.extent) for piece in pieces))
    client.subscribe_topic(topic, partial(_relay, report, defaultdict(Counter)))
    running: dict[Any, Piece] = {}
    try:
        while (pieces or running) and not stop:
            while pieces and len(running) < max(1, len(client.nthreads())):
                with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                    # The data goes with the task, as scattered data would be lost with its worker.
                    task = partial(_work, pieces[0], backend, topic)
                    running[client.submit(task, key=f"{topic}-{len(pieces)}")] = pieces.pop(0)
            time.sleep(POLL / 10)
            for future in [future for future in running if future.done()]:
                ledger.add(running.pop(future).extent, _result(future))
    finally:
        with suppress(OSError):
            client.cancel(list(running))
            client.unsubscribe_topic(topic)


def _cut(ledger: Ledger, workers: int) -> list[Piece]:
    pieces = [ledger.job.part(*extent) for extent in ledger.remaining()]
    count = workers if len(ledger.job.series) < workers else PIECES_EACH * workers
    whole = [piece for piece in pieces if piece.chains == ledger.job.chains]
    cut = [part for piece in whole for part in piece.split(max(1, -(-count // len(whole))))]
    return [piece for piece in pieces if piece.chains != ledger.job.chains] + cut


def _result(future: Any) -> Tree:
    try:
        return future.result()
    except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
        raise OSError(f"the cluster could not finish a piece of the job: {error}") from None


def _relay(report: Report, seen: dict[str, Counter[str]], event: tuple[float, Any]) -> None:
    """Workers send totals, so that a piece that starts again takes back what it had reported."""
    name, totals = event[1]
    report(**{key: totals.get(key, 0) - seen[name][key] for key in ("done", "planned", "chains")})
    seen[name] = Counter(totals)


def _work(piece: Piece, backend: str, topic: str) -> Tree:
    if (wanted := piece.attributes["gpuhmm_version"]) != __version__:
        raise InputError(f"a worker has gpuhmm {__version__}, and the client {wanted}")
    worker, totals, due = distributed.get_worker(), Counter[str](), 0.0
    task = worker.state.tasks[worker.get_current_task()]

    def pause() -> bool:
        nonlocal due
        if time.monotonic() < due:
            return False
        due = time.monotonic() + POLL
        worker.log_event(topic, (task.key, dict(totals)))
        return bool(task.state == "cancelled")  # by the client, or by its death; Dask can't stop a thread

    with _DEVICE:
        numba.set_num_threads(min(worker.state.nthreads, numba.config.NUMBA_NUM_THREADS))
        run, chosen = Run(piece), backends.choose(backend, piece.settings.memory_bytes)
        run.finish(chosen, lambda **progress: totals.update(progress), pause)
        worker.log_event(topic, (task.key, dict(totals)))
        if not run.finished:
            raise distributed.Reschedule  # in case the client has come back for it
        return assemble(run)
