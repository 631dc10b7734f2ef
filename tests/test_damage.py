"""Damaged results and checkpoints are named, and never taken for good ones."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import gpuhmm
from gpuhmm.engine.sampling import piece as job
from tests.processes import FIT, assert_same_results
from tests.samples import ragged

pytestmark = pytest.mark.usefixtures("no_pilots")

BLOCK = 4096


def zeroed(whole, start):
    return whole[:start] + bytes(len(whole[start : start + BLOCK])) + whole[start + BLOCK :]


def test_zeros_anywhere_in_a_result_are_noticed_or_harmless(tmp_path):
    data = {name * 40: values for name, values in ragged(lengths=[12] * 30).items()}
    gpuhmm.fit(data, warmup=5, draws=10, backend="cpu", progress=False).save(path := tmp_path / "run.nc")
    whole, tree, noticed = path.read_bytes(), gpuhmm.load(path).tree, 0
    for start in (starts := range(0, len(whole), 3001)):
        (damaged := tmp_path / f"{start}.nc").write_bytes(zeroed(whole, start))
        try:
            np.testing.assert_equal(gpuhmm.load(damaged).tree, tree)
        except gpuhmm.InputError as error:
            noticed += str(damaged) in str(error)
    assert noticed > 0.9 * len(starts)


def test_a_damaged_result_is_not_taken_for_the_finished_job(run):
    run("simulate -o data.csv --series 2 --length 50")
    run(line := "fit data.csv -o run.nc --warmup 20 --draws 50 --backend cpu")
    good = gpuhmm.load("run.nc")
    with h5py.File("run.nc") as file:
        start = file["parameters/mean"].id.get_chunk_info(0).byte_offset
    Path("run.nc").write_bytes(zeroed(Path("run.nc").read_bytes(), start))
    assert "run.nc is damaged" in run("summary run.nc", code=2).err
    assert "damaged" in (message := run(line, code=2).err) and "--force" in message
    assert "already holds" not in run(f"{line} --force").err
    assert_same_results("run.nc", good)


@pytest.mark.parametrize("ending", ["npz", "nc"])
@pytest.mark.parametrize("damage", ["cut", "emptied", "zeroed"])
def test_a_torn_checkpoint_costs_only_its_own_work(run, data_file, interrupt_at, monkeypatch, ending, damage):
    line = FIT.replace("--max-sweeps 3000", "--warmup 50 --draws 200 --parameter-draws 200")
    run(f"{line} -o whole.nc", code=1)
    monkeypatch.setattr(job, "PIECE_BYTES", 400_000)
    interrupt_at(400)
    run(f"{line} -o run.nc", code=130)
    [path] = Path("run.nc.checkpoint").glob(f"*-part-*.{ending}")
    whole = path.read_bytes()
    path.write_bytes(
        {"cut": whole[: len(whole) // 2], "emptied": b"", "zeroed": zeroed(whole, len(whole) // 10)}[damage]
    )
    assert "another unfinished job" in run(f"{line} -o run.nc --seed 1", code=2).err
    said = run(f"{line} -o run.nc", code=1).err
    assert path.name in said and "done again" in said and "Resuming" in said
    assert_same_results("run.nc", "whole.nc")
