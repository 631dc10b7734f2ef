"""Compile loops with Numba, and keep the result between runs."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: every fused multiply-add is written out, so that each route through the code gives the same bits.
OPTIONS = {"error_model": "numpy"}


def compiled(function: Function, **options: Any) -> Function:
    """A function for Python to call."""
    with own_cache():
        return cast(Function, numba.njit(cache=can_cache(), nogil=True, **OPTIONS, **options)(function))


@cache
def cache_folder() -> Path:
    """Named by a hash of the sources and of the CPU.

    Numba's own check misses edits to functions in other files. And it numbers a function's files with no lock, so
    unlike machines that shared a folder could get each other's code.
    """
    package, target = Path(__file__).parent, cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.blake2b(repr((numba.__version__, target)).encode(), digest_size=8)
    for pattern in (
        "compiling.py",
        "backends/[lp]*.py",
        "backends/cpu/**/*.py",
        "backends/[!c]*/*.py",  # all that both backends compile
        "device/**/*.py",
    ):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111  # it never raises
    return Path(os.environ.get("GPUHMM_CACHE") or home / "gpuhmm") / digest.hexdigest()


@cache
def can_cache() -> bool:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError:
        return False
    return True


@contextmanager
def own_cache() -> Iterator[None]:
    """Numba reads this setting as a function is decorated, so other libraries' functions keep their folder."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder())
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous
