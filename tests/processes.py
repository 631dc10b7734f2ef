"""Run the command line in other processes, and compare what it wrote."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gpuhmm
from gpuhmm.results.reading import in_memory

# So few parameter draws can't vouch for the regimes, so a series whose states are slow goes on to a second stage.
FIT = "fit data.csv --family gaussian --parameter-draws 20 --backend cpu --max-sweeps 3000"


def command(line):
    return [sys.executable, "-m", "gpuhmm", *line.split()]


@contextmanager
def running(arguments, **options):
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def checkpoints(output="run.nc"):
    return {path.name for path in Path(f"{output}.checkpoint").glob("[!.]*-part-*.npz")}


def assert_same_results(one, other):
    fits = (own if isinstance(own, gpuhmm.Fit) else gpuhmm.load(own) for own in (one, other))
    np.testing.assert_equal(*(in_memory(fit.tree).groups for fit in fits))
