"""Typed pointers for Numba, so that the operations address memory as their CUDA twins do.

Beside arrays they cost no reference counts, no checks for negative indices and no unboxing at each call.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.vectors import DOUBLES, FLOATS, INTEGERS, WIDTH, VectorType

Pointer = Any  # for annotations


class PointerType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"pointer[{element}]")


register_model(PointerType)(models.OpaqueModel)
# Annotations for the functions that are called through their addresses, which give their signatures.
Floats = Annotated[Any, PointerType(types.float32)]
Doubles = Annotated[Any, PointerType(types.float64)]
Integers = Annotated[Any, PointerType(types.int32)]
Shorts = Annotated[Any, PointerType(types.int16)]
Vectors = Annotated[Any, PointerType(FLOATS)]


def _size(context: Any, element: Any) -> int:
    if isinstance(element, VectorType):
        return WIDTH * _size(context, element.element)
    return int(context.get_abi_sizeof(context.get_data_type(element)))


def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    distance = builder.mul(index, index.type(_size(context, signature.args[0].element)), flags=["nsw"])
    return builder.gep(arguments[0], [distance], inbounds=True)


def load(context: Any, builder: Any, address: Any, element: Any) -> Any:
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
    return load(context, builder, _advance(context, builder, signature, arguments), signature.return_type)


@type_callable(operator.setitem)
def _infer_set(context: Any) -> Callable[..., Any]:
    return lambda pointer, index, value: types.none if isinstance(pointer, PointerType) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].element)
    address = _advance(context, builder, signature, arguments)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)
    return context.get_dummy_value()


def _view(element: Any) -> Any:
    @intrinsic
    def view(typing: Any, pointer: Any) -> Any:
        return PointerType(element)(pointer), lambda context, builder, signature, arguments: arguments[0]

    return view


as_floats, as_doubles, as_integers = map(_view, (types.float32, types.float64, types.int32))
as_vectors, as_double_vectors, as_integer_vectors = map(_view, (FLOATS, DOUBLES, INTEGERS))


@intrinsic
def pointer_to(typing: Any, array: Any) -> Any:
    """To the first element of a contiguous array, which the caller keeps alive."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, cgutils.voidptr_t)

    return PointerType(array.dtype)(array), lower


def _stack(element: Any) -> Any:
    @intrinsic(prefer_literal=True)
    def stack(typing: Any, count: Any) -> Any:
        """Room for a constant number of elements until the caller returns: in registers, if indices are fixed."""

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            room = cgutils.alloca_once(builder, ir.ArrayType(context.get_value_type(element), count.literal_value))
            return builder.bitcast(room, cgutils.voidptr_t)

        return PointerType(element)(count), lower

    return stack


stack_doubles, stack_longs, stack_vectors = map(_stack, (types.float64, types.int64, FLOATS))


@intrinsic
def atomic_add(typing: Any, target: Any, amount: Any) -> Any:
    """Add to an int32 that other threads may be adding to, and return what it was."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(arguments[0], cgutils.int32_t.as_pointer())
        return builder.atomic_rmw("add", address, arguments[1], "monotonic")

    return types.int32(target, types.int32), lower


@inlined
def row_of(table: Pointer, row: int, width: int) -> Pointer:
    """On a GPU the product needs more than an int."""
    return table + row * width


@inlined
def count_one(target: Pointer) -> None:
    """Add 1 to a double. On a GPU other threads may be adding to it."""
    target[0] += 1


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the function at an address with a tuple of pointers and integers. It returns a double."""
    kinds = [types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments]

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        triples = zip(cgutils.unpack_tuple(builder, given[1]), signature.args[1], kinds, strict=True)
        values = [context.cast(builder, *triple) for triple in triples]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)

    return types.float64(address, arguments), lower


@intrinsic
def lookup(typing: Any, table: Any, index: Any) -> Any:
    """table[index] for each element of a table of vectors. The index is a float or floats, and NaN counts as 0."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        known = builder.select(builder.fcmp_ordered("ord", *[arguments[1]] * 2), arguments[1], arguments[1].type(None))

        def entry(number: Any) -> Any:
            place = [arguments[0], builder.fptosi(number, cgutils.intp_t)]
            return _advance(context, builder, table(table, types.intp), place)

        if index != FLOATS:
            return load(context, builder, entry(known), FLOATS)
        result = context.get_value_type(FLOATS)(None)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            vector = load(context, builder, entry(builder.extract_element(known, lane)), FLOATS)
            result = builder.insert_element(result, builder.extract_element(vector, lane), lane)
        return result

    return FLOATS(table, index), lower
