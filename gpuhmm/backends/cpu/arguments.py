"""The operations' argument struct as a Numba type, whose fields are read as a kernel reads them."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from gpuhmm.backends.layout import ARGUMENTS, ARRAYS
from gpuhmm.device.intrinsics.pointers import PointerType, load

Arguments = Any  # for annotations
Record = Any
Chain = Any


class ArgumentsType(types.Type):
    """A pointer to a `layout.ARGUMENTS`. `constants` are attributes that are known when compiling."""

    def __init__(self, family: str = "", constants: tuple[tuple[str, int], ...] = ()) -> None:
        self.family = family
        self.constants = dict(constants)
        super().__init__(f"arguments[{family}, {constants}]")


register_model(ArgumentsType)(models.OpaqueModel)


def _field_type(args: ArgumentsType, name: str) -> Any:
    if name in args.constants:
        return types.int64
    if name in ARRAYS:
        return PointerType(numba.from_dtype(ARRAYS[name]))
    return numba.from_dtype(ARGUMENTS[name]) if name in ARGUMENTS.names else None


@infer_getattr
class _ArgumentAttributes(AttributeTemplate):
    key = ArgumentsType

    def generic_resolve(self, args: ArgumentsType, name: str) -> Any:
        return _field_type(args, name)


@lower_getattr_generic(ArgumentsType)
def _get_field(context: Any, builder: Any, args: ArgumentsType, pointer: Any, name: str) -> Any:
    if name in args.constants:
        return context.get_constant(types.int64, args.constants[name])
    offset = ir.IntType(64)(ARGUMENTS.fields[name][1])
    field = load(context, builder, builder.gep(pointer, [offset]), _field_type(args, name))
    if isinstance(field, ir.LoadInstr):  # no operation writes to the struct, so loops need not reload it
        field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field
