import os
import re
import sys

import pytest

# Two test processes share two cores; `threads=` tests ask for more themselves, and waiting threads must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"device", "statistical_backend"} & set(item.fixturenames):
            item.add_marker("cuda")
        # Compiling takes most of the time, so each family's tests stay in one of the two processes.
        second = re.search(
            "poisson|categorical|student_t|diagonal|full|autoregressive|mixture|counts_and_symbols|sanitizer", item.name
        )
        item.add_marker(pytest.mark.xdist_group("second" if second and "compiles" not in item.name else "first"))
