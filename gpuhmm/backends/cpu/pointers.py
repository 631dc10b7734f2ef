"""Typed pointers and the state struct for Numba, so that the operations address memory as their CUDA twins do.

Beside arrays they cost no reference counts, no checks for negative indices and no unboxing at each call.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from gpuhmm.backends.cpu.vectors import DOUBLES, FLOATS, INTEGERS, WIDTH, VectorType
from gpuhmm.backends.layout import ARRAYS, STATE

Pointer = Any  # for annotations
State = Any
Record = Any


class PointerType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"pointer[{element}]")


class StateType(types.Type):
    """A pointer to a `layout.STATE`. `constants` are attributes that are known when compiling."""

    def __init__(self, family: str = "", constants: tuple[tuple[str, int], ...] = ()) -> None:
        self.family = family
        self.constants = dict(constants)
        super().__init__(f"state[{family}, {constants}]")


register_model(PointerType)(models.OpaqueModel)
register_model(StateType)(models.OpaqueModel)


def _size(context: Any, element: Any) -> int:
    if isinstance(element, VectorType):
        return WIDTH * _size(context, element.element)
    return int(context.get_abi_sizeof(context.get_data_type(element)))


def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    distance = builder.mul(index, index.type(_size(context, signature.args[0].element)), flags=["nsw"])
    return builder.gep(arguments[0], [distance], inbounds=True)


def _load(context: Any, builder: Any, address: Any, element: Any) -> Any:
    if isinstance(element, types.Record):
        return builder.bitcast(address, context.get_value_type(element))
    return builder.load(builder.bitcast(address, context.get_value_type(element).as_pointer()), align=1)


def _infer(symbol: Any, result: Callable[[PointerType], Any]) -> None:
    type_callable(symbol)(lambda _: lambda pointer, index: result(pointer) if type(pointer) is PointerType else None)


_infer(operator.add, lambda pointer: pointer)
_infer(operator.getitem, lambda pointer: pointer.element)
lower_builtin(operator.add, PointerType, types.Integer)(_advance)


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _load(context, builder, _advance(context, builder, signature, arguments), signature.return_type)


@type_callable(operator.setitem)
def _infer_set(context: Any) -> Callable[..., Any]:
    return lambda pointer, index, value: types.none if isinstance(pointer, PointerType) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].element)
    address = _advance(context, builder, signature, arguments)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)
    return context.get_dummy_value()


def _field_type(state: StateType, name: str) -> Any:
    if name in state.constants:
        return types.int64
    if name in ARRAYS:
        return PointerType(numba.from_dtype(ARRAYS[name]))
    return numba.from_dtype(STATE[name]) if name in STATE.names else None


@infer_getattr
class _StateAttributes(AttributeTemplate):
    key = StateType

    def generic_resolve(self, state: StateType, name: str) -> Any:
        return _field_type(state, name)


@lower_getattr_generic(StateType)
def _get_field(context: Any, builder: Any, state: StateType, pointer: Any, name: str) -> Any:
    if name in state.constants:
        return context.get_constant(types.int64, state.constants[name])
    offset = ir.IntType(64)(STATE.fields[name][1])
    field = _load(context, builder, builder.gep(pointer, [offset]), _field_type(state, name))
    if isinstance(field, ir.LoadInstr):  # no operation writes to the struct, so loops need not reload it
        field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


def _view(element: Any) -> Any:
    @intrinsic
    def view(typing: Any, pointer: Any) -> Any:
        return PointerType(element)(pointer), lambda context, builder, signature, arguments: arguments[0]

    return view


as_floats, as_doubles, as_integers = map(_view, (types.float32, types.float64, types.int32))
as_vectors, as_double_vectors, as_integer_vectors = map(_view, (FLOATS, DOUBLES, INTEGERS))


def _stack(element: Any) -> Any:
    @intrinsic(prefer_literal=True)
    def stack(typing: Any, count: Any) -> Any:
        """Room for a constant number of elements until the caller returns: in registers, if indices are fixed."""

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            room = cgutils.alloca_once(builder, ir.ArrayType(context.get_value_type(element), count.literal_value))
            return builder.bitcast(room, cgutils.voidptr_t)

        return PointerType(element)(count), lower

    return stack


stack_doubles, stack_vectors = map(_stack, (types.float64, FLOATS))


@intrinsic
def atomic_add(typing: Any, target: Any, amount: Any) -> Any:
    """Add to an int32 that other threads may be adding to, and return what it was."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(arguments[0], cgutils.int32_t.as_pointer())
        return builder.atomic_rmw("add", address, arguments[1], "monotonic")

    return types.int32(target, types.int32), lower


@intrinsic
def lookup(typing: Any, table: Any, index: Any) -> Any:
    """table[index] for each element of a table of vectors. The index is a float or floats, and NaN counts as 0."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        known = builder.select(builder.fcmp_ordered("ord", *[arguments[1]] * 2), arguments[1], arguments[1].type(None))

        def entry(number: Any) -> Any:
            place = [arguments[0], builder.fptosi(number, cgutils.intp_t)]
            return _advance(context, builder, table(table, types.intp), place)

        if index != FLOATS:
            return _load(context, builder, entry(known), FLOATS)
        result = context.get_value_type(FLOATS)(None)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            vector = _load(context, builder, entry(builder.extract_element(known, lane)), FLOATS)
            result = builder.insert_element(result, builder.extract_element(vector, lane), lane)
        return result

    return FLOATS(table, index), lower
