import platform
from importlib import import_module

import click

from gpuhmm import __version__
from gpuhmm.terminal import show

LIBRARIES = ("numpy", "numba", "scipy", "pandas", "h5py")


@click.command()
def doctor() -> int:
    """Show versions and the GPU, and test the GPU against the CPU."""
    import numba

    from gpuhmm.backends.cuda.device import NoDeviceError, find_device
    from gpuhmm.compiling import cache_folder
    from gpuhmm.self_test import LEAST_AGREEMENT, backend_agreement

    show(f"gpuhmm {__version__} on Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    show(", ".join(f"{name} {import_module(name).__version__}" for name in LIBRARIES))
    show(f"CPU: {numba.config.NUMBA_NUM_THREADS} threads; compiled code is kept in {cache_folder().parent}")
    try:
        device = find_device()
    except NoDeviceError as reason:
        show(f"GPU: none, because {reason}")
        return 0
    show(f"GPU: {device.name}, with CuPy {device.cupy.__version__}")
    agreement = backend_agreement()
    passed = agreement >= LEAST_AGREEMENT
    show(f"Self-test {'passed' if passed else 'FAILED'}: {agreement:.1%} of chains agree between CUDA and the CPU")
    return 0 if passed else 1
