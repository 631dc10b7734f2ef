"""Kill runs at random moments, and measure what a very large run costs in memory and checkpoints.

python -m bench.resilience [--only kills|size]
"""

import argparse
import contextlib
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gpuhmm
from gpuhmm.engine.jobs.checkpoint_store import CheckpointStore
from tests.processes import assert_same_results, command, running


def kills(model: str, count: int) -> None:
    """A job that ends is compared, and begun again. Moments count from the first line printed, after the imports.

    A series may not fit in 1 MB. If such a process is the one to end the job, the unbroken run is one with 1 MB.
    """
    line, random = f"fit data.csv --model {model} --max-sweeps 6000", np.random.default_rng(0)
    codes = {
        memory: subprocess.run(
            command(f"{line} -o {model}-{memory}.nc --memory {memory}"), capture_output=True
        ).returncode
        for memory in ("1MB", "1GB")
    }
    assert codes["1GB"] == 0
    killed = finished = 0
    while killed < count or Path("run.nc.checkpoint").exists():
        # The last job is left to end, which would take long at a checkpoint a sweep.
        every, memory = (random.choice([0.001, 0.05]), random.choice(list(codes))) if killed < count else (300, "1GB")
        flags = f"-o run.nc --checkpoint-every {every} --memory {memory}"
        with running(command(f"{line} {flags}"), stderr=subprocess.PIPE) as process:
            process.stderr.readline()
            try:
                code = process.wait(random.uniform(0, 1.2) if killed < count else None)
            except subprocess.TimeoutExpired:
                killed += 1
                continue
            assert code in (0, codes[memory]), process.stderr.read()
        assert_same_results("run.nc", f"{model}-{memory if code else '1GB'}.nc")
        Path("run.nc").unlink()
        finished += 1
    print(f"{model}: {killed} kills over {finished} jobs, each with the unbroken run's draws", flush=True)


def size(series: int) -> None:
    """The finite model is the quickest to give results of the default size."""
    subprocess.run(command(f"simulate -o large.csv --series {series} --length 1000 --states 4"), check=True)
    save, spent, began = CheckpointStore.save, [], time.perf_counter()

    def timed(*arguments: object) -> None:
        start = time.perf_counter()
        save(*arguments)
        spent.append(time.perf_counter() - start)

    with patch.object(CheckpointStore, "save", timed):
        gpuhmm.fit("large.csv", gpuhmm.FiniteHMM(states=4), max_sweeps=3000, memory="1GB", output="large.nc")
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    stored = Path("large.nc").stat().st_size
    print(f"{series:,} series: {seconds:.0f} s, {peak / 1e9:.2f} GB at most, a file of {stored / 1e9:.2f} GB")
    print(f"{len(spent)} checkpoints took {sum(spent):.2f} s, {sum(spent) / seconds:.2%} of the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["kills", "size"])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--series", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if options.only != "size":
            subprocess.run(command("simulate -o data.csv --series 12 --length 150"), check=True)
            for model in ("telescoping", "infinite"):
                kills(model, options.kills)
        if options.only != "kills":
            size(options.series)


if __name__ == "__main__":
    main()
