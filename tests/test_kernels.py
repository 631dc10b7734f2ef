"""What can be known of the kernels with no GPU: they compile, fit their registers, and stay inside their arrays."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from gpuhmm import InfiniteHMM, TelescopingHMM
from gpuhmm.backends import layout
from gpuhmm.backends.cuda.source import KERNELS, OPTIONS
from gpuhmm.backends.cuda.workspace import TEAMS, kernel_source
from gpuhmm.backends.ops import PER_FAMILY, Op
from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.options import Reading
from tests import emulator
from tests.rig import Rig
from tests.samples import FAMILIES, ragged

STRUCTS = {
    name: getattr(layout, name.upper()) for name in ("Chain", "Lane", "Slot", "Margin", "Draw", "Hyperprior", "State")
}
SPECIALISATIONS = {
    name: family.specialise(from_arrays(ragged(name), Reading(symbolic=family.symbolic)))
    for name, family in FAMILIES.items()
}
for repeated_header in ("independent", "diagonal", "full"):
    del SPECIALISATIONS[repeated_header]


def compile_with_nvrtc(code, architecture):
    """Returns the assembler's report."""
    from cuda.bindings import nvrtc

    options = [*OPTIONS, "-ftz=true", f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("family", [None, *SPECIALISATIONS])
def test_every_specialisation_compiles(family, architecture):
    for op in TEAMS:
        if (op in PER_FAMILY) == bool(family) and (op, family) != (Op.SPLIT_MERGE, "student_t"):
            compile_with_nvrtc(kernel_source(op, SPECIALISATIONS.get(family), False), architecture)
    for capacity in (4, 8, 16, 32, 64) if family else ():
        for sliced in (False, True):
            report = compile_with_nvrtc(
                kernel_source(Op.SAMPLE_PATHS, SPECIALISATIONS[family], sliced, capacity), architecture
            )
            spills = re.findall(r"(\d+) bytes spill", report)
            assert spills
            assert capacity > 32 or not SPECIALISATIONS[family].tiled or set(spills) == {"0"}, report


def test_the_structs_match_the_layout():
    checks = [f"static_assert(sizeof({name}) == {dtype.itemsize});" for name, dtype in STRUCTS.items()]
    for name, dtype in STRUCTS.items():
        for field, (kind, offset) in dtype.fields.items():
            checks.append(f"static_assert(__builtin_offsetof({name}, {field}) == {offset});")
            if name == "State" and field in layout.ARRAYS:
                kind, field = layout.ARRAYS[field], f"{field}[0]"
            checks.append(f"static_assert(sizeof({name}().{field}) == {kind.itemsize});")
    assert emulator.build((KERNELS / "state.cuh").read_text().replace("#pragma once", "") + "\n".join(checks))


@pytest.mark.parametrize(
    "model", [TelescopingHMM(k_prior={"poisson": 8}), InfiniteHMM(gamma=4.0)], ids=lambda m: m.kind
)
def test_a_sweep_makes_few_launches_and_one_read(monkeypatch, model):
    monkeypatch.setitem(sys.modules, "cupy", emulator)
    rig = Rig(ragged(), model, chains=2, backend="cuda")
    for _ in range(4):
        emulator.counts.clear()
        rig.sweep(recorder=lambda: rig.scheduler.run(Op.RECORD))
        assert 0 < emulator.counts["launches"] <= 20
        assert emulator.counts["downloads"] == 1


def test_the_kernels_are_clean_under_the_address_sanitizer():
    runtime = subprocess.run(["g++", "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    settings = {"GPUHMM_TEST_SANITIZE": "1", "LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "tests.every_kernel"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, cwd=KERNELS.parent)
    assert done.returncode == 0, done.stderr[-3000:]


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
