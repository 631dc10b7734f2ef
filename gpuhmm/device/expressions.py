"""Formulas, traced by calling a NumPy function on symbols, with their derivatives.

Equal formulas are one object, so a formula is a graph and its common parts are worked out once. A truth is 1 or 0.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

DATA, PARAMETERS = 1, 2  # bits of what a formula depends on


class UntraceableError(TypeError):
    pass


class Expression(NDArrayOperatorsMixin):
    def __init__(self, operation: str, operands: tuple[Any, ...], depends: int) -> None:
        """A number's operand is its value, and a symbol's are its name and what it depends on."""
        self.operation, self.operands, self.depends = operation, operands, depends

    @property
    def parts(self) -> tuple["Expression", ...]:
        return self.operands if self.operation in PRIMITIVES else ()

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (self.operation, *self.operands)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, out: Any = None) -> "Expression":
        return apply(function.__name__ if method == "__call__" else f"{function.__name__}.{method}", *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "Expression":
        return apply(function.__name__, *operands)

    def __bool__(self) -> bool:
        raise UntraceableError("a value can't be tested with if, and, or, min or max; use numpy.where or numpy.maximum")

    def __float__(self, *_: Any, **__: Any) -> Any:
        raise UntraceableError("this needs a plain number; use NumPy's or scipy.special's function, such as numpy.log")

    __int__ = __index__ = __array__ = __float__


class Primitive(NamedTuple):
    evaluate: Callable[..., Any]
    code: str  # in compiled Python
    slopes: Callable[..., tuple[Any, ...]]  # by each operand, given the result and the operands


PRIMITIVES = {
    "add": Primitive(np.add, "{} + {}", lambda _, x, y: (1, 1)),
    "subtract": Primitive(np.subtract, "{} - {}", lambda _, x, y: (1, -1)),
    "multiply": Primitive(np.multiply, "{} * {}", lambda _, x, y: (y, x)),
    "multiply_add": Primitive(lambda x, y, z: x * y + z, "fma({}, {}, {})", lambda _, x, y, z: (y, x, 1)),
    "reciprocal": Primitive(np.reciprocal, "1 / {}", lambda result, x: (-(result * result),)),
    "exp": Primitive(np.exp, "exp({})", lambda result, x: (result,)),
    "log": Primitive(np.log, "log({})", lambda _, x: (1 / x,)),
    "log1p": Primitive(np.log1p, "log1p({})", lambda _, x: (1 / (1 + x),)),
    "sqrt": Primitive(np.sqrt, "sqrt({})", lambda result, x: (0.5 / result,)),
    "cos": Primitive(np.cos, "cos({})", lambda _, x: (-np.sin(x),)),
    "gammaln": Primitive(special.gammaln, "gammaln({})", lambda _, x: (apply("psi", x),)),
    "psi": Primitive(special.psi, "digamma({})", lambda _, x: (apply("trigamma", x),)),
    "trigamma": Primitive(lambda x: special.polygamma(1, x), "trigamma({})", lambda _, x: (0,)),
    "i0e": Primitive(special.i0e, "bessel(0, {})", lambda result, x: (special.i1e(x) - result,)),
    "i1e": Primitive(special.i1e, "bessel(1, {})", lambda result, x: (special.i0e(x) - result * (1 + 1 / x),)),
    "less": Primitive(lambda x, y: 1.0 * (x < y), "where({} < {}, doubles(1), 0)", lambda _, x, y: (0, 0)),
    "equal": Primitive(lambda x, y: 1.0 * (x == y), "where({} == {}, doubles(1), 0)", lambda _, x, y: (0, 0)),
    "where": Primitive(lambda test, x, y: np.where(test > 0.5, x, y), "where({} > 0.5, {}, {})", lambda *_: ()),
}
COMPOUNDS: dict[str, Callable[..., Any]] = {
    "negative": lambda x: 0 - x,
    "positive": lambda x: x,
    "divide": lambda x, y: x * np.reciprocal(y),
    "square": lambda x: x * x,
    "power": lambda x, y: _power(x, y),
    "absolute": lambda x: np.where(x < 0, -x, x),
    "maximum": lambda x, y: np.where(x < y, y, x),
    "minimum": lambda x, y: np.where(x < y, x, y),
    "sin": lambda x: np.cos(x - np.pi / 2),
    "tanh": lambda x: 2 * special.expit(2 * x) - 1,
    "expm1": lambda x: np.where(abs(x) < 1e-5, x * (1 + x / 2), np.exp(x) - 1),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    "betaln": lambda x, y: special.gammaln(x) + special.gammaln(y) - special.gammaln(x + y),
    "xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    "greater": lambda x, y: y < x,
    "less_equal": lambda x, y: 1 - (y < x),
    "greater_equal": lambda x, y: 1 - (x < y),
    "not_equal": lambda x, y: 1 - (x == y),
    "bitwise_and": lambda x, y: x * y,
    "bitwise_or": lambda x, y: x + y - x * y,
    "invert": lambda x: 1 - x,
}


def symbol(name: str, depends: int) -> Expression:
    return _interned("symbol", name, depends)


def formula(value: Any) -> Expression:
    if not isinstance(value, Expression | Real):
        raise UntraceableError(f"only single numbers can be compiled, and this is {type(value).__name__}")
    return value if isinstance(value, Expression) else _interned("number", float(value))


def apply(operation: str, *operands: Any) -> Expression:
    parts = tuple(map(formula, operands))
    if operation in COMPOUNDS:
        return formula(COMPOUNDS[operation](*parts))
    if operation not in PRIMITIVES:
        raise UntraceableError(f"{operation} can't be compiled; docs/families.md lists the functions that can")
    if not any(part.depends for part in parts):
        return formula(float(PRIMITIVES[operation].evaluate(*(np.float64(part.operands[0]) for part in parts))))
    simpler = _simplified(operation, *parts)
    return _interned(operation, *parts) if simpler is None else simpler


def derivative(result: Expression, by: Expression) -> Expression:
    slopes = {by: ONE}
    for node in in_order([result]):
        if node not in slopes:
            inner = [slopes[part] for part in node.parts]
            if all(slope is ZERO for slope in inner):
                slopes[node] = ZERO
            elif node.operation == "where":  # the branch that isn't taken may be NaN
                slopes[node] = apply("where", node.parts[0], *inner[1:])
            else:
                outer = PRIMITIVES[node.operation].slopes(node, *node.parts)
                slopes[node] = sum((slope * factor for slope, factor in zip(inner, outer, strict=True)), ZERO)
    return slopes[result]


def evaluate(results: Iterable[Expression], symbols: Mapping[str, Any]) -> list[Any]:
    values: dict[Expression, Any] = {}
    with np.errstate(all="ignore"):
        for node in in_order(results := list(results)):
            if node.parts:
                values[node] = PRIMITIVES[node.operation].evaluate(*map(values.get, node.parts))
            else:
                values[node] = symbols[node.operands[0]] if node.depends else node.operands[0]
    return [values[result] for result in results]


def in_order(results: Iterable[Expression], given: Callable[[Expression], bool] = lambda _: False) -> list[Expression]:
    """All that they are made of, each after its parts. The parts of what is `given` are left out."""
    found: dict[Expression, None] = {}

    def visit(node: Expression) -> None:
        if node not in found:
            for part in () if given(node) else node.parts:
                visit(part)
            found[node] = None

    for result in results:
        visit(result)
    return list(found)


@cache
def _interned(operation: str, *operands: Any) -> Expression:
    depends = operands[1] if operation == "symbol" else 0
    for operand in operands if operation in PRIMITIVES else ():
        depends |= operand.depends
    return Expression(operation, operands, depends)


ZERO, ONE = formula(0), formula(1)


def _simplified(operation: str, x: Expression, y: Expression = ZERO, z: Expression = ZERO) -> Expression | None:
    """Mostly so that a parameter's log is its value on the link scale, and that zero derivatives cost nothing."""
    match operation:
        case "add" | "subtract" if y is ZERO:
            return x
        case "add" if x is ZERO:
            return y
        case "multiply" if x is ZERO or y is ZERO:
            return ZERO
        case "multiply" if x is ONE or y is ONE:
            return y if x is ONE else x
        case "reciprocal" if x.operation == "exp":
            return apply("exp", -x.parts[0])
        case "log" if x.operation == "exp":
            return x.parts[0]
        case "log" if x.operation == "multiply" and "exp" in (part.operation for part in x.parts):
            return apply("log", x.parts[0]) + apply("log", x.parts[1])
        case "where" if not x.depends:
            return z if x is ZERO else y
    return None


def _power(base: Expression, exponent: Expression) -> Any:
    if exponent.depends or not exponent.operands[0].is_integer():
        return np.exp(exponent * np.log(base))
    if (whole := int(exponent.operands[0])) < 0:
        return 1 / base**-whole
    return (base * base) ** (whole // 2) * (base if whole % 2 else 1) if whole else 1
