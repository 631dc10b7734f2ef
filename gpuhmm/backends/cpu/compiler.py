"""How Numba functions are compiled and cached."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler, event
from numba.extending import register_jitable

from gpuhmm.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: every fused multiply-add is written out, so that each route through the code gives the same bits.
OPTIONS = {"error_model": "numpy"}


class _PartLibrary(codegen.JITCodeLibrary):
    """A function that is optimised, and made into machine code, only within the operations that call it.

    Numba would do both at each level of the calls. That is slow, and unrolls loops before their length is known.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the callers
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


PART_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _PartCompiler, **OPTIONS}


def jitted(function: Function) -> Function:
    """A function for compiled code to call."""
    return cast(Function, register_jitable(**PART_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A `jitted` function that is small or hot."""
    return cast(Function, register_jitable(forceinline=True, **PART_OPTIONS)(function))


def compiled(function: Function, **options: Any) -> Function:
    """A function for Python to call."""
    with _own_cache():
        return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS, **options)(function))


def compile_callback(function: Callable[..., None], signature: Any) -> Any:
    """A function for compiled code to call through its address."""
    with _own_cache(), event.install_listener("numba:compile", _Announcer()):
        return numba.cfunc(signature, cache=True, **OPTIONS)(function)


@cache
def cache_folder() -> Path:
    """Named by a hash of the sources, since Numba's own check misses edits to functions in other files."""
    package = Path(__file__).parents[2]
    digest = hashlib.blake2b(digest_size=8)
    for pattern in ("backends/layout.py", "backends/cpu/*.py", "emissions/*.py"):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GPUHMM_CACHE") or home / "gpuhmm") / digest.hexdigest()


@contextmanager
def _own_cache() -> Iterator[None]:
    """Numba reads this setting as a function is decorated, so other libraries' functions keep their folder."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder())
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            say("Compiling for this CPU; later runs reuse the result.")

    def on_end(self, event: event.Event) -> None:
        pass
