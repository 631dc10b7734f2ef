import os
import re
import signal
import sys
import traceback

import numpy as np
import pandas as pd
import pytest

from gpuhmm import cli

for library in ("NUMBA", "OPENBLAS"):  # each core has a process of tests; those of threads ask for more
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
ON_GPU = bool(os.environ.get("GPUHMM_TEST_GPU"))


@pytest.fixture
def device(monkeypatch):
    """The real GPU if GPUHMM_TEST_GPU is set, and otherwise the emulator in CuPy's place."""
    from gpuhmm.backends.cuda.device import find_device
    from tests import emulator

    if not ON_GPU:
        monkeypatch.setitem(sys.modules, "cupy", emulator)
    return find_device()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("device")
    return request.param


@pytest.fixture
def statistical_backend():
    """The emulator is too slow for long runs, so these test the GPU only where there is one."""
    return "cuda" if ON_GPU else "cpu"


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def no_pilots(request, monkeypatch):
    """`auto` keeps its first candidates. Its pilots would take far longer than the brief runs that test the engine."""
    from gpuhmm.engine.jobs import runner

    if not request.node.get_closest_marker("pilots"):
        monkeypatch.setattr(runner, "has_rivals", lambda *_: False)


@pytest.fixture
def finely(monkeypatch):
    """Cut sequences, and part paths into segments, as finely as they can be, so that both act on a few points."""
    from gpuhmm.batches import plan
    from tests.samples import FINE

    for name, value in FINE.items():
        monkeypatch.setattr(plan, name, value)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command line, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as exit:
            cli.main(line.split() if isinstance(line, str) else line)
        output = capsys.readouterr()
        assert (exit.value.code or 0) == code, output.err
        return output

    return run


@pytest.fixture
def data_file(run):
    """Some series stop at the first check, some at the second, and one fails."""
    from tests.samples import ragged

    series = ragged(lengths=(30, 12, 45, 60, 20, 9)) | {"none": [np.nan]}
    series["s1"] = np.random.default_rng(0).normal(size=150).cumsum()  # no number of states suits a random walk
    pd.concat({name: pd.DataFrame({"y": values}) for name, values in series.items()}, names=["series", "t"]).to_csv(
        "data.csv"
    )
    return series


@pytest.fixture
def interrupt_at(monkeypatch):
    """Send this process a signal after so many sweeps and settling draws, counted over all batches but pilots'."""
    from gpuhmm.batches.scheduler import Scheduler

    launch = Scheduler.launch

    def arm(count, number=signal.SIGINT):
        def counted(self, ops, passes):
            nonlocal count
            if any(frame.f_code.co_name == "try_candidates" for frame, _ in traceback.walk_stack(None)):
                return launch(self, ops, passes)
            passes = min(passes, count) if count > 0 else passes
            launch(self, ops, passes)
            if passes and (count := count - passes) == 0:
                signal.raise_signal(number)
            return None

        monkeypatch.setattr(Scheduler, "launch", counted)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    yield arm
    signal.signal(signal.SIGINT, previous)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"device", "statistical_backend"} & set(item.fixturenames):
            item.add_marker("cuda")
        if "compiles" in item.name:  # these share no compiled code, so they go to whichever process is free
            continue
        # Compiling takes most of the time, so each family's tests of the samplers stay in one of the two processes. The
        # other files come afterwards, find most code compiled, and even out the finish.
        second = re.search(
            "poisson|categorical|student_t|diagonal|full|autoregressive|terms|counts_and_symbols|plain_regimes|several_kinds|baselines|negative|gamma|beta|lognormal|mises|bernoulli",
            item.name,
        )
        of_samplers = re.search("answers|exact|geweke|gibbs|twins|paths|scheduler|forward|kernels", item.path.name)
        item.add_marker(pytest.mark.xdist_group(("second" if second else "first") if of_samplers else item.path.name))
