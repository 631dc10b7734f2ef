"""A Numba type for 16 numbers that are operated on together.

LLVM maps it to the widest registers that the CPU has. Leaving that to the loop vectoriser gives narrower code, and
none at all when it can't rule out aliasing. A scalar beside a vector is cast to the vector's element and broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuhmm.device.intrinsics.compiler import inlined

WIDTH = 16
Vector = Any  # for annotations


class VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"vector[{element}]")


FLOATS, DOUBLES = VectorType(types.float32), VectorType(types.float64)
INTEGERS, LONGS, MASK = VectorType(types.int32), VectorType(types.int64), VectorType(types.boolean)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), WIDTH))


def broadcast(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, target.element), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None))


def _common(*kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(symbol: Any, on_floats: Any, on_integers: Any, result: VectorType | None = None) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Callable[..., Any]:
        return lambda left, right: (common := _common(left, right)) and (result or common)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        common: Any = _common(*signature.args)
        operands = [broadcast(context, builder, *pair, common) for pair in zip(arguments, signature.args, strict=True)]
        return (on_floats if isinstance(common.element, types.Float) else on_integers)(builder, *operands)

    for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(symbol, *pair)(lower)


def _define_comparison(symbol: Any, sign: str) -> None:
    _define_operator(
        symbol,
        lambda builder, left, right: builder.fcmp_ordered(sign, left, right),
        lambda builder, left, right: builder.icmp_signed(sign, left, right),
        MASK,
    )


for _name, _on_floats, _on_integers in (
    ("add", ir.IRBuilder.fadd, ir.IRBuilder.add),
    ("sub", ir.IRBuilder.fsub, ir.IRBuilder.sub),
    ("mul", ir.IRBuilder.fmul, ir.IRBuilder.mul),
    ("truediv", ir.IRBuilder.fdiv, None),
    ("and", None, ir.IRBuilder.and_),
    ("or", None, ir.IRBuilder.or_),
    ("lshift", None, ir.IRBuilder.shl),
    ("rshift", None, ir.IRBuilder.ashr),
):
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, f"__{_prefix}{_name}__"), _on_floats, _on_integers)
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define_comparison(getattr(operator, _name), _sign)


def _conversion(rules: dict[VectorType, tuple[str, VectorType]], of_scalars: VectorType = FLOATS) -> Any:
    """`rules` gives the instruction and the result for each vector type. A scalar is broadcast."""

    @intrinsic
    def convert(typing: Any, source: Any) -> Any:
        instruction, target = rules.get(source, ("", of_scalars))

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if instruction:
                return getattr(builder, instruction)(arguments[0], context.get_value_type(target))
            return broadcast(context, builder, arguments[0], source, target)

        return target(source), lower

    return convert


floats = _conversion({INTEGERS: ("sitofp", FLOATS), DOUBLES: ("fptrunc", FLOATS)})
integers = _conversion({MASK: ("zext", INTEGERS)}, INTEGERS)
doubles = _conversion({FLOATS: ("fpext", DOUBLES), LONGS: ("sitofp", DOUBLES), INTEGERS: ("uitofp", DOUBLES)}, DOUBLES)
to_bits = _conversion({FLOATS: ("bitcast", INTEGERS), DOUBLES: ("bitcast", LONGS)})
from_bits = _conversion({INTEGERS: ("bitcast", FLOATS), LONGS: ("bitcast", DOUBLES)})


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    common = _common(chosen, otherwise) or FLOATS

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *(broadcast(context, builder, *pair, common) for pair in pairs))

    return common(condition, chosen, otherwise), lower


def _llvm_function(name: str, *kinds: Any) -> Any:
    common = _common(*kinds) or FLOATS

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [broadcast(context, builder, *pair, common) for pair in zip(arguments, signature.args, strict=True)]
        kind = ir.FunctionType(operands[0].type, [operands[0].type] * len(operands))
        symbol = f"llvm.{name}.v{WIDTH}f{common.element.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), operands)

    return common(*kinds), lower


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend, rounded once where the CPU can."""
    return _llvm_function("fmuladd", left, right, addend)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return _llvm_function("sqrt", vector)


@intrinsic
def rint(typing: Any, vector: Any) -> Any:
    return _llvm_function("rint", vector)


@intrinsic
def element(typing: Any, vector: Any, index: Any) -> Any:
    return vector.element(vector, types.int32), lambda context, builder, _, pair: builder.extract_element(*pair)


@intrinsic
def with_element(typing: Any, vector: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return vector(vector, types.int32, vector.element), lower


@intrinsic
def bits_of(typing: Any, mask: Any) -> Any:
    """A bit for each element, the first lowest."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), lower


@inlined
def belongs(path: Any, index: int, label: int) -> bool:
    """Whether a point is in a state. On the CPU a state's points are packed together first."""
    return True


@inlined
def store_total(target: Any, vector: Vector) -> None:
    """On a GPU, the total over a warp."""
    target[0] = sum_of(vector)


store_sum = store_total  # on a GPU, over the team that stands for the vector


@inlined
def any_of(mask: Vector) -> bool:
    return bits_of(mask) != 0


@inlined
def all_of(mask: Vector) -> bool:
    return bits_of(mask) == (1 << WIDTH) - 1


any_in_team = any_of  # on a GPU `any_of` is each thread's own, and this is over the team that stands for the vector


def _butterfly(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (1 << bit for bit in range(WIDTH.bit_length() - 1)):
        partners = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), [i ^ distance for i in range(WIDTH)])
        value = combine(builder.shuffle_vector(value, value, partners), value)
    return value


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest element, in every element. There must be no NaN."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _butterfly(builder, arguments[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return FLOATS(FLOATS), lower


@intrinsic
def sum_of(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_butterfly(builder, arguments[0], builder.fadd), cgutils.int32_t(0))

    return vector.element(vector), lower


@intrinsic
def negative(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, arguments: builder.fneg(arguments[0])
