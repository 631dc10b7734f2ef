"""Among other libraries, processes and stores. Clusters listen on loopback alone, and the object store is in memory."""

import os
import pickletools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import compiling
from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles
from tests.processes import wait_until
from tests.samples import ragged

pytestmark = pytest.mark.usefixtures("no_pilots")

ROOT = Path(__file__).parents[1]
BRIEFLY = {"chains": 2, "warmup": 2, "draws": 4, "backend": "cpu", "progress": False}


def draws(data, **options):
    found = gpuhmm.fit(data, **BRIEFLY | options).posterior["log_likelihood"]
    assert np.isfinite(found).all()
    return found


def in_a_process(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def test_code_is_compiled_where_no_cache_can_be_written(tmp_path):
    """A file stands where the folder would be made, which stops even root. Nor may Numba use its own folders."""
    (tmp_path / "blocked").touch()
    script = """
import numba, numpy as np
numba.core.caching.FunctionCache.__init__ = lambda *_: 1 / 0
from gpuhmm.device.intrinsics import compiler
from gpuhmm.backends.cpu.paths import cut
from gpuhmm import ragged
from gpuhmm.backends.cpu import workspace
signature = workspace.signature(cut.cut_sequences, workspace.ArgumentsType())
assert compiler.compile_callback(cut.cut_sequences, signature).address
assert ragged.slices_of(np.arange(5), np.array([1]), np.array([2])).tolist() == [1, 2]
"""
    assert "GPUHMM_CACHE" in in_a_process(script, GPUHMM_CACHE=str(tmp_path / "blocked/cache")).stderr


def test_unlike_cpus_keep_their_code_apart():
    script = "from gpuhmm import compiling; print(compiling.cache_folder())"
    assert in_a_process(script).stdout.strip() == str(compiling.cache_folder())
    assert in_a_process(script, NUMBA_CPU_NAME="generic").stdout.strip() != str(compiling.cache_folder())


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_forks_and_threads_after_a_threaded_fit(layer):
    script = """
import multiprocessing, numpy as np
from concurrent.futures import ThreadPoolExecutor
from tests.test_surroundings import draws, ragged
data = ragged(lengths=[2000] * 16)
expected = draws(data)
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = [pool.apply_async(draws, [data]).get(120)]
with ThreadPoolExecutor(2) as threads:
    found += threads.map(draws, [data] * 6)
assert all(np.array_equal(own, expected) for own in found)
"""
    in_a_process(script, NUMBA_NUM_THREADS="2", NUMBA_THREADING_LAYER=layer)


@contextmanager
def local_cluster(workers, **options):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    small = {"threads_per_worker": 1, "processes": False, "protocol": "tcp://", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=workers, scheduler_port=0, **loopback, **small, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


def test_an_adaptive_cluster_grows_from_no_worker():
    with local_cluster(0) as (cluster, client):
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        np.testing.assert_array_equal(draws(ragged(), client=client), draws(ragged()))


def test_workers_that_join_later_get_work():
    """Tasks are held until the others have joined, as if each took long."""
    data, joined = ragged(lengths=[30] * 48), threading.Event()
    with (
        local_cluster(1, executor=ThreadPoolExecutor(4, initializer=joined.wait)) as (cluster, client),
        ThreadPoolExecutor(1) as thread,
    ):
        try:
            result = thread.submit(draws, data, client=client)
            wait_until(lambda: cluster.scheduler.tasks)
            cluster.scale(4)
            wait_until(lambda: len(cluster.scheduler.tasks) >= 4, 30)
        finally:
            joined.set()
        np.testing.assert_array_equal(result.result(), draws(data))
        assert sum(worker.state.executed_count > 0 for worker in cluster.workers.values()) >= 3


def test_the_scheduler_needs_no_gpuhmm(monkeypatch):
    """What it unpickles names no module of ours."""
    import pickle

    with local_cluster(1) as (_, client):
        submit, sent = client.submit, []
        monkeypatch.setattr(client, "submit", lambda *task, **keys: sent.append(task) or submit(*task, **keys))
        draws(ragged(), client=client)
    names = [own for _, own, _ in pickletools.genops(pickle.dumps(sent)) if isinstance(own, str)]
    assert names
    assert not any(name.startswith("gpuhmm") for name in names)


def test_a_piece_on_a_cluster_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    save, restore, restored = CheckpointFiles.save, checkpoint.restore, []
    options = {"draws": 300, "output": tmp_path / "run.nc", "checkpoint_every": 1e-6}

    def save_and_die(*arguments):
        save(*arguments)
        raise RuntimeError("the worker's machine is gone")

    with local_cluster(1) as (_, client):
        monkeypatch.setattr(CheckpointFiles, "save", save_and_die)
        with pytest.raises(RuntimeError, match="is gone"):
            draws(ragged(), client=client, **options)
        wait_until(lambda: not any(client.processing().values()))
        monkeypatch.setattr(CheckpointFiles, "save", save)
        monkeypatch.setattr(checkpoint, "restore", lambda *own: restored.append(own) or restore(*own))
        np.testing.assert_array_equal(draws(ragged(), client=client, **options), draws(ragged(), draws=300))
    assert restored
    assert [path.name for path in tmp_path.iterdir()] == ["run.nc"]


def test_a_result_in_the_folder_of_its_data_is_no_data(tmp_path):
    for name in "ab":
        pd.DataFrame({"y": np.arange(30.0) % 7}).to_csv(tmp_path / f"{name}.csv", index=False)
    first = draws(tmp_path, output=tmp_path / "run.nc")
    assert first.shape[-1] == 2
    np.testing.assert_array_equal(draws(tmp_path, output=tmp_path / "run.nc"), first)


def test_a_result_saved_again_by_xarray(tmp_path):
    import xarray

    dates = pd.date_range("2015-03-01 06:00", periods=20)
    fit = gpuhmm.fit(pd.Series(np.arange(20.0), dates), **BRIEFLY)
    fit.save(tmp_path / "run.nc")
    with xarray.open_datatree(tmp_path / "run.nc") as tree:
        tree.load().to_netcdf(tmp_path / "copy.nc")
    tree["observed_data"]["time"].encoding.clear()  # as most operations on it do
    tree.to_netcdf(tmp_path / "edited.nc")
    for name in ("copy.nc", "edited.nc"):
        pd.testing.assert_frame_equal(gpuhmm.load(tmp_path / name).states(), fit.states())


@pytest.fixture
def memory_store():
    store = pytest.importorskip("fsspec").filesystem("memory")
    yield store
    store.store.clear()


def test_brackets_in_an_objects_name_are_no_pattern(memory_store):
    memory_store.pipe_file("/bucket/run1.nc", b"another run")
    found = draws(ragged(), draws=100, output="memory://bucket/run[1].nc", checkpoint_every=1e-6)
    np.testing.assert_array_equal(found, draws(ragged(), draws=100))
    assert memory_store.find("/bucket") == ["/bucket/run1.nc", "/bucket/run[1].nc"]


@pytest.mark.parametrize("error", [ConnectionResetError(104, "reset by peer"), LookupError("a store's own")])
def test_a_run_outlasts_an_outage_at_its_checkpoints(memory_store, monkeypatch, error):
    put, dropped = type(memory_store).put_file, []

    def unsteady(self, source, target, **options):
        if ".checkpoint/" in target and ".partial." not in target:
            dropped.append(target.rsplit(".", 1)[1])
            raise error
        put(self, source, target, **options)

    monkeypatch.setattr(type(memory_store), "put_file", unsteady)
    monkeypatch.setattr("gpuhmm.engine.sampling.piece.PIECE_BYTES", 200_000)
    found = draws(ragged(), draws=100, output="memory://bucket/run.nc", checkpoint_every=1e-6)
    np.testing.assert_array_equal(found, draws(ragged(), draws=100))
    assert set(dropped) == {"npz", "nc"}
