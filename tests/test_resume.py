"""A run that is stopped, killed or starved of disk finishes with the draws of an unbroken one."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm.engine.jobs import checkpoint
from gpuhmm.engine.jobs.memory_store import MemoryStore
from gpuhmm.engine.sampling import epoch
from gpuhmm.engine.sampling import piece as job
from gpuhmm.engine.sampling.start import SETTLING_DRAWS
from gpuhmm.families import normal_prior
from gpuhmm.selection.choice import Choice
from tests.processes import FIT, assert_same_results, checkpoints, command, running, wait_until

pytestmark = pytest.mark.usefixtures("no_pilots")


@pytest.mark.parametrize("model", ["telescoping", "infinite"])
def test_kills_at_random_moments(run, data_file, model):
    run(f"{FIT} --model {model} -o whole.nc", code=1)
    assert len(set(gpuhmm.load("whole.nc").summary()["sweeps"])) == 3
    line, random = f"{FIT} --model {model} -o run.nc --checkpoint-every 0.02", np.random.default_rng(0)
    for threads in "12":
        before = checkpoints()
        with running(command(f"{line} --memory {threads}MB"), env=os.environ | {"NUMBA_NUM_THREADS": threads}):
            wait_until(lambda before=before: checkpoints() - before)
            assert "another run is writing" in run(line, code=2).err
            time.sleep(random.uniform(0, 0.1))
    assert "Resuming" in run(line, code=1).err
    assert_same_results("run.nc", "whole.nc")
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "run.nc", "whole.nc"]


def test_signals_leave_a_checkpoint_that_only_the_same_job_takes_up(run, data_file, interrupt_at, monkeypatch):
    run(f"{FIT} -o whole.nc", code=1)
    monkeypatch.setattr(job, "PIECE_BYTES", 300_000)
    for sweeps, number, code in ((300, signal.SIGTERM, 143), (1700, signal.SIGINT, 130), (1500, signal.SIGTERM, 143)):
        interrupt_at(sweeps, number)
        assert "The same command carries on" in run(f"{FIT} -o run.nc", code=code).err
        assert len(checkpoints()) == 1
    assert list(Path("run.nc.checkpoint").glob("*.nc"))
    assert "run.seed was 0, not 5" in run(f"{FIT} -o run.nc --seed 5", code=2).err
    Path("other.csv").write_text(Path("data.csv").read_text().replace("none,0,", "none,0,1"))
    assert "the data's values differ" in run(f"{FIT} -o run.nc".replace("data", "other"), code=2).err
    monkeypatch.setattr(job, "PIECE_BYTES", 1 << 30)
    run(f"{FIT} -o run.nc", code=1)
    assert_same_results("run.nc", "whole.nc")


def test_a_checkpoint_from_before_some_of_its_series_finished(run, data_file, interrupt_at, monkeypatch):
    """A kill can fall between storing the finished series and the next checkpoint. The rest go on from the last."""
    run(f"{FIT} -o whole.nc", code=1)
    monkeypatch.setattr(job, "PIECE_BYTES", 600_000)
    interrupt_at(1000)
    run(f"{FIT} -o run.nc", code=130)
    [older] = Path("run.nc.checkpoint").glob("*-part-*.npz")
    kept = older.read_bytes()
    interrupt_at(600)
    run(f"{FIT} -o run.nc", code=130)
    [newer], [finished] = (Path("run.nc.checkpoint").glob(ending) for ending in ("*-part-*.npz", "*.nc"))
    newer.unlink()
    older.write_bytes(kept)
    assert 0 < len(gpuhmm.load(finished).series) < len(checkpoint.inspect(older)[1])
    run(f"{FIT} -o run.nc", code=1)
    assert_same_results("run.nc", "whole.nc")


def test_a_finished_job_is_left_alone_and_another_needs_force(run, data_file):
    line = "fit data.csv -o run.nc --warmup 5 --draws 5"
    run(line, code=1)
    written = Path("run.nc").stat()
    assert "already holds" in run(f"{line} --memory 1GB --backend cpu", code=1).err  # a series has still failed
    assert "run.draws was 5, not 6" in run(f"{line} --draws 6", code=2).err
    assert (Path("run.nc").stat().st_ino, Path("run.nc").stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    run(f"{line} --draws 6 --force", code=1)
    assert gpuhmm.load("run.nc").posterior["k"].shape[1] == 6
    Path("run.nc").write_text("my notes")
    run(line, code=2)
    assert Path("run.nc").read_text() == "my notes"


def test_a_run_goes_on_under_the_other_backend(run, data_file, interrupt_at, device):
    line = "fit data.csv -o run.nc --warmup 200 --draws 8 --backend"
    interrupt_at(204)
    run(f"{line} cpu", code=130)
    run(f"{line} cuda", code=1)
    mixed, plain = gpuhmm.load("run.nc"), gpuhmm.fit("data.csv", warmup=200, draws=8, backend="cpu")
    assert mixed.tree.attributes["backend"] == "cpu+cuda"
    assert np.isclose(*(fit.posterior["log_likelihood"][..., 1:] for fit in (mixed, plain)), rtol=1e-4).mean() > 0.9


@pytest.mark.parametrize("every", [0.01, 300], ids=["checkpoint", "results"])
def test_a_full_disk_keeps_the_last_checkpoint(run, data_file, interrupt_at, every):
    run(f"{FIT} -o whole.nc", code=1)
    interrupt_at(700)
    run(f"{FIT} -o run.nc", code=130)
    before, line = checkpoints(), command(f"{FIT} -o run.nc --checkpoint-every {every}")
    done = subprocess.run(
        line,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, checkpoints()) == (1, before)
    assert done.stderr.splitlines()[-1].startswith("Error: can't write run.nc"), done.stderr
    run(f"{FIT} -o run.nc", code=1)
    assert_same_results("run.nc", "whole.nc")


@pytest.mark.parametrize(("sweeps", "draws"), [(804, 300), (2000, 1000)])
def test_ctrl_c_in_python_keeps_the_draws_so_far(data_file, interrupt_at, sweeps, draws):
    model = gpuhmm.TelescopingHMM(gpuhmm.Gaussian(), merge=False)  # so that the random walk outlasts the first check
    first = gpuhmm.fit(data_file, model, max_sweeps=1500, backend="cpu")
    assert first.status["s1"] == "not converged"
    interrupt_at(sweeps)
    fit = gpuhmm.fit(data_file, model, backend="cpu")
    np.testing.assert_equal(fit.posterior, {name: values[:, :draws] for name, values in first.posterior.items()})
    assert fit.states("s0")["prob"].notna().all()
    interrupt_at(20)
    with pytest.raises(KeyboardInterrupt):
        gpuhmm.fit(data_file, family="gaussian", backend="cpu")


def test_ctrl_c_marks_the_series_that_were_not_reached(data_file, interrupt_at, monkeypatch):
    monkeypatch.setattr(job, "PIECE_BYTES", 1)
    interrupt_at(250)
    fit = gpuhmm.fit(data_file, family="gaussian", warmup=50, draws=50, backend="cpu")
    assert (fit.status != "failed").tolist() == [True, True] + [False] * 5
    assert "interrupted" in fit.failures["s2"]


def test_more_memory_and_force_finish_a_series_that_was_too_large(run):
    options = {
        "data": [np.arange(9.0), np.arange(60_000.0)],
        "warmup": 0,
        "draws": 1,
        "output": "run.nc",
        "backend": "cpu",
    }
    assert list(gpuhmm.fit(memory="1MB", **options).failures) == ["1"]
    assert not gpuhmm.fit(force=True, **options).failures


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
def test_series_that_were_too_large_are_tried_again_on_resuming(run, interrupt_at, monkeypatch, memory):
    lengths, random = [(9, 14), (200_000,), (11, 3), (12, 7), (200_000,), (8,)], np.random.default_rng(0)
    sequences = {
        (series, sequence): pd.DataFrame({"y": random.normal(size=length)})
        for series, own in enumerate(lengths)
        for sequence, length in enumerate(own)
    }
    pd.concat(sequences, names=["series", "sequence", "t"]).to_parquet("data.parquet")
    line, code = (
        "fit data.parquet --model finite --states 3 --vary none --backend cpu --warmup 2 --draws 4 --chains 2 --memory",
        int(memory == "1MB"),
    )
    run(f"{line} {memory} -o whole.nc", code=code)
    monkeypatch.setattr(job, "PIECE_BYTES", 3_000_000)
    interrupt_at(3 * (SETTLING_DRAWS + 6) + 1)  # in the batch after the second long series
    run(f"{line} 1MB -o run.nc", code=130)
    folder = Path("run.nc.checkpoint")
    assert gpuhmm.load(*folder.glob("*.nc")).failures == {"1": epoch.TOO_LARGE}
    assert list(checkpoint.inspect(*folder.glob("*-part-*.npz"))[0]["failures"].values()) == [epoch.TOO_LARGE]
    run(f"{line} {memory} -o run.nc", code=code)
    assert_same_results("run.nc", "whole.nc")


def test_so_are_those_in_a_piece_of_some_chains(run, interrupt_at, monkeypatch):
    options = {"data": [np.arange(200_000.0), np.arange(9.0)], "warmup": 2, "draws": 4, "backend": "cpu"}
    options["model"] = gpuhmm.FiniteHMM(states=3)
    whole, remaining = gpuhmm.fit(**options), MemoryStore.remaining

    def in_halves(store, *under_way):
        return remaining(store, *under_way) if store.parts or under_way else [own.extent for own in store.job.split(2)]

    monkeypatch.setattr(MemoryStore, "remaining", in_halves)
    interrupt_at(SETTLING_DRAWS + 6 + 1)
    with pytest.raises(KeyboardInterrupt):
        gpuhmm.fit(memory="1MB", output="run.nc", **options)
    assert list(gpuhmm.load(*Path("run.nc.checkpoint").glob("*-chains-0-2.nc")).failures) == ["0"]
    assert_same_results(gpuhmm.fit(output="run.nc", **options), whole)


def test_a_run_is_finished_as_it_was_begun_though_the_defaults_change(run, data_file, interrupt_at, monkeypatch):
    line = "fit data.csv --warmup 50 --draws 200 --backend cpu"
    run(f"{line} -o whole.nc", code=1)
    interrupt_at(100)
    run(f"{line} -o run.nc", code=130)
    monkeypatch.setattr(gpuhmm.Auto, "first_candidate", lambda *_: Choice(("student_t",)))
    monkeypatch.setattr(normal_prior, "MEAN_REACH", 2)
    run(f"{line} -o run.nc", code=1)
    assert_same_results("run.nc", "whole.nc")
    run(f"{line} -o later.nc", code=1)
    assert set(gpuhmm.load("later.nc").summary()["family"]) == {"student_t"}
