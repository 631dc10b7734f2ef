"""Compile loops with Numba, and keep the result between runs."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: every fused multiply-add is written out, so that each route through the code gives the same bits.
OPTIONS = {"error_model": "numpy"}


def compiled(function: Function, **options: Any) -> Function:
    """A function for Python to call."""
    with own_cache():
        return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS, **options)(function))


@cache
def cache_folder() -> Path:
    """Named by a hash of the sources, since Numba's own check misses edits to functions in other files."""
    package = Path(__file__).parent
    digest = hashlib.blake2b(digest_size=8)
    for pattern in ("compiling.py", "backends/layout.py", "backends/cpu/*.py", "emissions/*.py"):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GPUHMM_CACHE") or home / "gpuhmm") / digest.hexdigest()


@contextmanager
def own_cache() -> Iterator[None]:
    """Numba reads this setting as a function is decorated, so other libraries' functions keep their folder."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder())
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous
