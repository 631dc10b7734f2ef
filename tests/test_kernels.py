"""What can be known of the kernels with no GPU: they compile, fit their registers, and stay inside their arrays."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpuhmm
from gpuhmm import InfiniteHMM, TelescopingHMM
from gpuhmm.backends.cuda import compiling
from gpuhmm.backends.cuda.compiling import TEAMS, kernel_source
from gpuhmm.backends.cuda.source import KERNELS, OPTIONS
from gpuhmm.backends.ops import PER_FAMILY, SPLIT_MERGE_OPS, Op
from gpuhmm.batches import plan
from gpuhmm.models import model as model_module
from tests import emulator, every_kernel
from tests.rig import Rig
from tests.samples import DENSITIES, EVERY, ragged, regimes

pytestmark = pytest.mark.usefixtures("no_pilots")

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # which it adds to every module's
SPECIALISATIONS = {name: every_kernel.specialisation(name) for name in EVERY}


def compile_with_nvrtc(code, architecture):
    """Returns the assembler's report."""
    from cuda.bindings import nvrtc

    options = [*OPTIONS, *CUPY_OPTIONS, f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()


def sizes(kind, report):
    found = set(map(int, re.findall(rf"(\d+) bytes (?:{kind})", report)))
    assert found
    return found


def test_what_needs_no_family_compiles():
    for op in TEAMS.keys() - PER_FAMILY:
        assert sizes("spill", compile_with_nvrtc(kernel_source(op, None, False), "sm_90"))


@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("independent", "densities")])
def test_every_family_compiles(name):
    """The Gaussian has every capacity. The others have one each, and a density only the kernels that differ by it."""
    family = SPECIALISATIONS[name]
    ops = PER_FAMILY.intersection(every_kernel.operations(family))
    if name in DENSITIES:
        ops = [Op.DRAW_EMISSIONS, Op.EXPAND_LIKELIHOOD, *[Op.SPLIT_MERGE] * (name in ("student_t", "von_mises"))]
    for op in ops:
        report = compile_with_nvrtc(kernel_source(op, family, False), "sm_90")
        if op in SPLIT_MERGE_OPS:
            assert sizes("spill" if family.expansion_count else "stack frame|spill", report) == {0}, report
    shapes = [(False, 8)] if name in DENSITIES else [[(False, 8), (True, 32), (False, 64)][list(EVERY).index(name) % 3]]
    for sliced, capacity in itertools.product((False, True), (4, 8, 16, 32, 64)) if name == "gaussian" else shapes:
        report = compile_with_nvrtc(kernel_source(Op.SAMPLE_PATHS, family, sliced, capacity), "sm_90")
        assert capacity > 32 or family.columns > 1 or sizes("spill", report) == {0}, report


def test_the_largest_kernels_compile_for_an_older_gpu():
    for op, capacity in ((Op.SAMPLE_PATHS, 32), (Op.SPLIT_MERGE, 0)):
        report = compile_with_nvrtc(kernel_source(op, SPECIALISATIONS["gaussian"], False, capacity), "sm_80")
        assert sizes("spill", report) == {0}, report


def test_what_switching_needs_compiles():
    for code in every_kernel.switching_sources():
        assert sizes("spill", compile_with_nvrtc(code, "sm_90"))


@pytest.fixture
def emulated(monkeypatch):
    """Even where there is a GPU."""
    monkeypatch.setitem(sys.modules, "cupy", emulator)
    monkeypatch.setattr(emulator, "_last_stream", None)  # an earlier test's work may never have been waited for
    return lambda watching: monkeypatch.setattr(emulator, "watching", watching)


@pytest.mark.parametrize(
    "model", [TelescopingHMM(k_prior={"poisson": 8}), InfiniteHMM(gamma=4.0)], ids=lambda m: m.kind
)
def test_a_sweep_makes_few_launches(emulated, model):
    rig = Rig(ragged(), model, chains=2, backend="cuda")
    for _ in range(4):
        emulator.counts.clear()
        rig.scheduler.sweep(model.sweep(), 1)
        assert 0 < emulator.counts["launches"] <= 21  # one may move the chains


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM()], ids=lambda m: m.kind)
def test_the_host_reads_at_most_once_in_16_sweeps(emulated, model):
    def reads(draws):
        emulator.counts.clear()
        options = {
            "chains": 1,
            "warmup": 64,
            "draws": draws,
            "family": "gaussian",
            "backend": "cuda",
            "progress": False,
        }
        assert not gpuhmm.fit(ragged(lengths=(12, 20)), model, **options).failures
        return emulator.counts["downloads"]

    assert 0 < reads(1 + 512) - reads(1) <= 512 / 16


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM()], ids=lambda m: m.kind)
def test_a_sweep_is_little_deeper_for_100_times_the_length(emulated, model, monkeypatch):
    """The deepest of a few sweeps, in each of which every attempt is a split, as those are dealt in full."""
    monkeypatch.setattr(model_module, "STARTING_STATES", (2,) * 8)

    def depth(length):
        random = np.random.default_rng(0)
        rig = Rig(random.normal(6.0 * regimes(random, length, 2, 0.02)), model, backend="cuda")
        rig.set(split_share=1 - 1e-9)
        emulated("depth")
        depths = []
        for _ in range(2):
            emulator.counts.clear()
            rig.sweep(1, lambda: None)
            depths.append(emulator.counts["depth"])
        emulated(None)
        return max(depths)

    shortest = plan.LONG + 8
    assert 0 < depth(100 * shortest) <= 3 * depth(shortest)


@pytest.mark.parametrize("family", ["gaussian", "categorical", "autoregressive", "terms", "switching"])
def test_the_kernels_have_no_races(emulated, family):
    emulated("races")
    every_kernel.launch_all([family])


def test_a_stream_that_waits_for_no_event_is_a_race(emulated, monkeypatch):
    monkeypatch.setattr(emulator.cuda.Stream, "wait_event", lambda stream, event: None)
    emulated("races")
    with pytest.raises(emulator.LaunchError, match="a race"):
        every_kernel.launch_all(["gaussian"])


def test_a_removed_barrier_is_a_race(emulated, monkeypatch):
    """Between the deal's backward pass, which writes the odds, and its forward pass."""
    source, barrier = compiling.kernel_source, "sides.team.sync();\n            log_q +="
    assert barrier in source(Op.SPLIT_MERGE, SPECIALISATIONS["gaussian"], False)
    monkeypatch.setattr(compiling, "kernel_source", lambda *arguments: source(*arguments).replace(barrier, "log_q +="))
    emulated("races")
    with pytest.raises(emulator.LaunchError, match="split_merge: a race"):
        every_kernel.launch_all(["gaussian"])


@pytest.mark.parametrize(
    ("body", "grid", "streams", "races"),
    [
        ("if (!threadIdx.x) x[0] = 1; __syncthreads(); x[1 + threadIdx.x] = x[0];", 1, 1, False),
        ("if (!threadIdx.x) x[0] = 1; __syncwarp(); x[1 + threadIdx.x] = x[0];", 1, 1, True),
        ("if (!threadIdx.x) x[0] = 1; __shfl_sync(~0u, 0, 0); if (threadIdx.x == 1) x[1] = x[0];", 1, 1, True),
        ("atomicAdd(x, 1);", 2, 2, False),
        ("x[1 + threadIdx.x] = 1;", 2, 1, True),
        ("x[1 + threadIdx.x] = 1;", 1, 2, True),
    ],
)
def test_only_barriers_order_threads_and_blocks_and_unjoined_streams_race(emulated, body, grid, streams, races):
    emulated("races")
    kernel = emulator.RawModule(code=f'extern "C" __global__ void own(int* x) {{ {body} }}').get_function("own")
    memory = emulator.empty(65, np.int32)
    with pytest.raises(emulator.LaunchError, match="a race") if races else contextlib.nullcontext():
        for _ in range(streams):
            kernel((grid,), (64,), (memory,), stream=emulator.cuda.Stream() if streams > 1 else None)


def run_sanitized(*arguments):
    runtime = subprocess.run(["g++", "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    settings = {"GPUHMM_TEST_SANITIZE": "1", "LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, cwd=KERNELS.parent)


def test_the_kernels_are_clean_under_the_address_sanitizer():
    assert (done := run_sanitized("-m", "tests.every_kernel")).returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(("target", "place"), [("x", "heap"), ("own", "stack")])
def test_the_sanitizer_sees_an_overflow_after_a_barrier(target, place):
    body = f"int local[8], *own = local; __syncthreads(); {target}[threadIdx.x] = 1;"
    code = f'extern "C" __global__ void bad(int* x) {{ {body} }}'
    launch = f"RawModule(code={code!r}).get_function('bad')((1,), (9,), (empty(8, 'i4'),))"
    done = run_sanitized("-c", f"from tests.emulator import RawModule, empty; {launch}")
    assert f"{place}-buffer-overflow" in done.stderr


def run_fenced(side, setup=""):
    code = f"from tests import every_kernel; {setup}every_kernel.main()"
    command = [sys.executable, "-c", code, "--cpu", "--fence", side, *every_kernel.KINDS, "full"]
    return subprocess.run(
        command, env=os.environ | {"NUMBA_NUM_THREADS": "1"}, capture_output=True, text=True, cwd=KERNELS.parent
    )


@pytest.mark.parametrize("side", ["before", "after"])
def test_the_cpu_stays_inside_its_arrays_with_all_terms(side):
    assert (done := run_fenced(side)).returncode == 0, done.stderr[-3000:]


def test_too_little_scratch_for_the_terms_is_noticed():
    done = run_fenced(
        "after",
        "from gpuhmm.backends.cpu import workspace as w; w.single.scratch_floats = w.tile.scratch_floats = "
        "lambda *_: 0; ",
    )
    assert done.returncode == -signal.SIGSEGV or "wrote beyond an array" in done.stderr


@pytest.mark.parametrize(
    ("body", "threads", "argument", "message"),
    [
        ("if (threadIdx.x < n) __syncthreads();", 8, np.int32(4), "divergent barrier"),
        ("if (threadIdx.x < n) __syncwarp();\nelse __syncwarp();", 32, np.int32(4), "divergent barrier"),
        ("__shfl_sync(1, n, 0);", 2, np.int32(4), "outside its own mask"),
        ("", 1025, np.int32(4), "too many threads"),
        ("__shared__ volatile char big[50000]; big[n] = 1;", 1, np.int32(4), "too much shared memory"),
        ("", 1, np.int64(4), "wrong argument type"),
        ("", 1, np.float32(4), "wrong argument type"),
        ("", 1, np.zeros(3, np.int32), "host array"),
    ],
)
def test_the_emulator_rejects_what_a_gpu_would(body, threads, argument, message):
    kernel = emulator.RawModule(code=f'extern "C" __global__ void bad(int n) {{ {body} }}').get_function("bad")
    with pytest.raises(emulator.LaunchError, match=message):
        kernel((1,), (threads,), (argument,))
