"""How the functions that compiled code calls are themselves compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import codegen, compiler, event
from numba.extending import register_jitable

from gpuhmm.compiling import OPTIONS, Function, can_cache, own_cache
from gpuhmm.terminal import say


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


outlined = jitted  # one that is large or rare, and that CUDA shouldn't inline either


def inlined(function: Function) -> Function:
    """A `jitted` function that is small or hot."""
    return cast(Function, register_jitable(forceinline=True, **PART_OPTIONS)(function))


def compile_callback(function: Callable[..., None], signature: Any) -> Any:
    """A function for compiled code to call through its address."""
    with own_cache(), event.install_listener("numba:compile", _Announcer()):
        return numba.cfunc(signature, cache=can_cache(), **OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            later = "later runs reuse the result" if can_cache() else "set GPUHMM_CACHE to a writable folder to keep it"
            say(f"Compiling for this CPU; {later}.")

    def on_end(self, event: event.Event) -> None:
        pass
