"""Shards, clusters and object storage give the draws of one local run. Every server here listens on loopback alone."""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuhmm
from gpuhmm import backends
from gpuhmm.engine.sampling import piece as job
from tests import emulator
from tests.processes import FIT, assert_same_results, command, running, wait_until
from tests.rig import whole_job

pytestmark = pytest.mark.usefixtures("data_file")
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


@pytest.mark.parametrize(
    "flags", ["--max-sweeps 3000", "--pooled --warmup 20 --draws 40 --chains 11", "--warmup 9 --draws 9 --chains 9"]
)
def test_merged_shards_are_one_run(run, flags):
    count, line = 9 if "--chains 9" in flags else 3, f"fit data.csv --backend cpu {flags}"
    failed = int("pooled" not in flags)
    run(f"{line} -o whole.nc", code=failed)
    for index in range(1, count + 1):
        run(f"{line} -o part{index}.nc --shard {index}/{count}", code=int(failed and (index == 1 or count == 9)))
    parts = " ".join(f"part{index}.nc" for index in range(count, 0, -1))
    run(f"merge {parts} -o run.nc", code=failed)
    assert_same_results("run.nc", "whole.nc")
    assert "already holds" in run(f"{line} -o run.nc", code=failed).err
    run(f"{line} -o other.nc --shard 2/{count} --seed 1", code=int(count == 9))
    for given, message in (
        ("part1.nc part3.nc", "missing: 2"),
        (f"{parts} part1.nc", "twice"),
        ("part1.nc other.nc", "seed"),
        ("whole.nc", "not a shard"),
    ):
        assert message in run(f"merge {given} -o bad.nc", code=2).err


def test_shards_are_cut_by_cost(run):
    lengths = np.random.default_rng(0).integers(10, 3000, 200)
    whole = whole_job([np.arange(length) for length in lengths], gpuhmm.TelescopingHMM())
    costs = [(piece.dataset.lengths + job.CHAIN_COST).sum() for piece in whole.split(7)]
    assert (len(costs), sum(costs)) == (7, (lengths + job.CHAIN_COST).sum())
    assert max(costs) < 1.05 * np.mean(costs)
    assert "warmup and draws" in run("fit data.csv -o run.nc --pooled --shard 1/2", code=2).err
    assert "I from 1" in run("fit data.csv -o run.nc --shard 0/2", code=2).err


def test_a_cluster_that_loses_a_worker(run):
    distributed = pytest.importorskip("distributed")
    run(f"{FIT} -o whole.nc", code=1)

    def is_busy(dask_worker):
        return bool(dask_worker.active_threads)

    with ExitStack() as stack:

        def start(arguments):
            line = [sys.executable, "-m", "dask", *f"{arguments} --scheduler-file cluster.json {LOOPBACK}".split()]
            return stack.enter_context(running(line))

        start("scheduler --port 0")
        workers = [start("worker --nthreads 1 --no-nanny") for _ in range(2)]
        client = stack.enter_context(distributed.Client(scheduler_file="cluster.json", set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        [victim] = (address for address, pid in client.run(os.getpid).items() if pid == workers[0].pid)

        def kill():
            wait_until(lambda: client.processing()[victim] and list(Path("run.nc.checkpoint").glob("[!.]*.nc")))
            workers[0].kill()

        (killer := threading.Thread(target=kill)).start()
        assert "cluster of 2 workers" in run(f"{FIT} -o run.nc --scheduler {client.scheduler.address}", code=1).err
        killer.join()
        assert workers[0].wait(5) == -signal.SIGKILL
        assert_same_results("run.nc", "whole.nc")

        endless = f"fit data.csv -o endless.nc --warmup 100000000 --scheduler {client.scheduler.address}"
        with running(command(endless)):
            wait_until(lambda: all(client.run(is_busy).values()))
        wait_until(lambda: not any(client.run(is_busy).values()))  # a killed client's work stops

        start("worker --nthreads 1 --no-nanny")
        wait_until(lambda: len(client.nthreads()) == 2)
        options = {"pooled": True, "warmup": 20, "draws": 20, "backend": "cpu"}
        assert_same_results(gpuhmm.fit("data.csv", client=client, **options), gpuhmm.fit("data.csv", **options))


def test_each_gpu_gets_a_worker_that_listens_on_loopback(monkeypatch):
    pytest.importorskip("distributed")
    from gpuhmm.engine.jobs import cluster

    monkeypatch.setitem(sys.modules, "cupy", emulator)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    assert backends.gpus("1") == ["3"]
    devices = backends.gpus("all")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with cluster.on_devices(devices) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "5"]
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        assert {own.laddr.ip for process in processes for own in process.net_connections()} == {"127.0.0.1"}


@pytest.fixture
def bucket(monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "EC2_METADATA_DISABLED": "true",
        "DEFAULT_REGION": "us-east-1",
    }
    settings |= {
        "ACCESS_KEY_ID": "dummy-key",
        "SECRET_ACCESS_KEY": "dummy-secret",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    store = pytest.importorskip("s3fs").S3FileSystem
    store.clear_instance_cache()  # an earlier test's has its own server's address
    files = store(use_listings_cache=False)
    files.mkdir("jobs")
    yield files
    files.rm("jobs", recursive=True)  # moto's servers share one store
    server.stop()


def test_a_run_resumes_from_object_storage_in_an_empty_folder(run, bucket, interrupt_at, monkeypatch, tmp_path_factory):
    run(f"{FIT} -o whole.nc", code=1)
    whole, line = gpuhmm.load("whole.nc"), FIT.replace("data.csv", "s3://jobs/data.csv -o s3://jobs/out/run.nc")
    bucket.put("data.csv", "jobs/data.csv")
    monkeypatch.setattr(job, "PIECE_BYTES", 300_000)
    interrupt_at(3500, signal.SIGTERM)
    said = run(line, code=143).err
    assert {Path(name).suffix for name in bucket.find("jobs/out")} == {".nc", ".npz"}
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))
    said += (
        run(line, code=1).err + run(line, code=1).err + run("summary s3://jobs/out/run.nc -o s3://jobs/summary.csv").err
    )
    assert all(word in said for word in ("Resuming", "already holds"))
    assert (bucket.find("jobs/out"), list(Path().iterdir())) == (["jobs/out/run.nc"], [])
    assert_same_results("s3://jobs/out/run.nc", whole)
    said += (
        run("fit s3://jobs/data.csv -o s3://missing/run.nc", code=2).err + run("summary s3://jobs/no.nc", code=2).err
    )
    said += run("fit s3://dummy-key:dummy-secret@jobs/data.csv -o run.nc", code=2).err
    assert "dummy" not in said
    assert b"dummy" not in bucket.cat("jobs/out/run.nc")


def test_a_result_in_object_storage_is_downloaded_once(run, bucket, monkeypatch):
    run(f"{FIT} -o run.nc", code=1)
    bucket.put("run.nc", "jobs/run.nc")
    call = type(bucket)._call_s3
    fetched = []

    async def counted(self, method, *arguments, **keywords):
        response = await call(self, method, *arguments, **keywords)
        fetched.append(response["ContentLength"] * (method == "get_object") if "ContentLength" in response else 0)
        return response

    monkeypatch.setattr(type(bucket), "_call_s3", counted)
    assert run("summary s3://jobs/run.nc").out.count("converged") == run("summary run.nc").out.count("converged") > 0
    assert sum(fetched) == Path("run.nc").stat().st_size


@pytest.mark.parametrize(("series", "backend", "pieces"), [(2000, "cuda", 8), (2000, "cpu", 24), (8000, "cuda", 24)])
def test_eight_gpus_get_pieces_that_are_large_enough_to_pay(series, backend, pieces):
    cluster = pytest.importorskip("gpuhmm.engine.jobs.cluster")
    whole = whole_job([np.arange(1000.0)] * series, gpuhmm.TelescopingHMM(gpuhmm.Gaussian()))
    first, *_ = cluster._cut(whole, whole.extent, cluster._piece_count(whole, 8, backend))
    assert len(first.series) == pytest.approx(series / pieces, abs=1)
    assert whole.part(*first).suits_gpu == (backend == "cuda")
