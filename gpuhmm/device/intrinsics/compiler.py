"""How the functions that compiled code calls are themselves compiled."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

import llvmlite.binding as llvm
import numba
from numba.core import codegen, compiler, event
from numba.extending import register_jitable

from gpuhmm.compiling import OPTIONS, Function, can_cache, own_cache
from gpuhmm.terminal import say

# Numba's passes for closures, array expressions and the like, which the operations don't have.
UNUSED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "InlineInlinables",
    "InlineOverloads",
    "NopythonRewrites",
    "AnnotateTypes",
}


class _Library(codegen.JITCodeLibrary):
    """An operation, optimised in one pass. The hot loops are in vectors already, so more would only take longer."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:  # or else most spilled vectors would lie across two cache lines
                function.attributes.alignstack = 64
        super().add_ir_module(ir_module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_interleaving = options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _PartLibrary(_Library):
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


class _Compiler(compiler.Compiler):
    library = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        if self.library is _Library:
            self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [(step, label) for step, label in pipeline.passes if step.__name__ not in UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _PartCompiler(_Compiler):
    library = _PartLibrary


# Numba would pass on a caller's `forceinline`.
PART_OPTIONS = {
    "forceinline": False,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": _PartCompiler,
    **OPTIONS,
}


def jitted(function: Function) -> Function:
    """A function for compiled code to call."""
    return cast(Function, register_jitable(**PART_OPTIONS)(function))


outlined = jitted  # one that is large or rare, and that CUDA shouldn't inline either


def inlined(function: Function) -> Function:
    """A `jitted` function that is small or hot."""
    return cast(Function, register_jitable(**PART_OPTIONS | {"forceinline": True})(function))


def compile_callback(function: Callable[..., None], signature: Any) -> Any:
    """A function for compiled code to call through its address."""
    with own_cache(), event.install_listener("numba:compile", _Announcer()), ExitStack() as stack:
        if gc.isenabled():  # its passes over all of Numba's objects would take a tenth of the time
            gc.disable()
            stack.callback(gc.enable)
        return numba.cfunc(signature, cache=can_cache(), pipeline_class=_Compiler, **OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            later = "later runs reuse the result" if can_cache() else "set GPUHMM_CACHE to a writable folder to keep it"
            say(f"Compiling for this CPU; {later}.")

    def on_end(self, event: event.Event) -> None:
        pass
