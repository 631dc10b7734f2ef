"""Print compiled Python as CUDA C++.

It takes scalar code with assignments, `if`, `while` and `for` over a `range`. A variable must be first set in a block
that holds all its uses. A parameter that isn't an int, a float or a bool becomes a template's, and a vector is one
number. `//` and `%` are for numbers that aren't negative. A `chain` is passed by reference. A named tuple becomes a
struct, and a function may be passed to another. What it calls in `intrinsics/` or `cpu/` has a twin by hand.
"""

import ast
import inspect
import math
import re
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

TYPES = {"int": "int", "float": "double", "bool": "bool", "None": "void"}
TYPES["Arguments"] = "const Arguments&"
RENAMED = {"max": "greater_of", "min": "lesser_of", "abs": "magnitude", "fma": "multiply_add", "float64": "double"}
OPERATORS: dict[Any, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%", ast.BitAnd: "&"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-"},
}


class Translation:
    """Functions in C++, each printed once, after those that it calls."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._printed: list[str] = []

    def export(self, functions: list[Any]) -> str:
        """These under their own names, with whatever they need that hasn't been printed yet."""
        start = len(self._printed)
        for function in functions:
            self.name_of(function, function.__name__)
        return "\n".join(self._printed[start:])

    def name_of(self, function: Any, name: str = "") -> str:
        module = getattr(function, "__module__", None) or ""
        if module.endswith(".whole_range"):
            return f"whole_range::{function.__name__}"
        if not module.startswith("gpuhmm") or re.search(r"\.(intrinsics|cpu)\.", module):
            return ""
        if function not in self._names and hasattr(function, "_fields"):
            self._names[function] = function.__name__
            self._printed.append(_struct(function))
        if function not in self._names:
            self._names[function] = name or f"{module.rpartition('.')[2]}_{function.__name__.lstrip('_')}"
            self._printed.append(_Function(self, function).definition(self._names[function]))
        return self._names[function]


class _Function:
    def __init__(self, translation: Translation, function: Any) -> None:
        self._translation = translation
        self._globals = function.__globals__
        self._tree: Any = ast.parse(inspect.getsource(function)).body[0]
        self._locals = set(function.__code__.co_varnames)
        self._temporaries = count()

    def definition(self, name: str) -> str:
        tree = self._tree
        kinds = {one.arg: TYPES.get(ast.unparse(one.annotation), f"Type_{one.arg}") for one in tree.args.args}
        templates = ", ".join(f"class {kind}" for kind in kinds.values() if kind not in TYPES.values())
        outlined = any(ast.unparse(decorator) == "outlined" for decorator in tree.decorator_list)
        head = f"template <{templates}>\n" * bool(templates) + "inline __device__ " + "__noinline__ " * outlined
        parameters = ", ".join(
            f"{kind}{'&' * (parameter == 'chain')} {parameter}_" for parameter, kind in kinds.items()
        )
        result = TYPES.get(ast.unparse(tree.returns), "auto")
        return f"{head}{result} {name}({parameters}) {self._block(tree.body, set(kinds))}\n"

    def _block(self, body: list[ast.stmt], declared: set[str]) -> str:
        declared = set(declared)
        lines = "\n".join(line for statement in body for line in self._statement(statement, declared))
        return "{\n    " + lines.replace("\n", "\n    ") + "\n}"

    def _statement(self, node: ast.stmt, declared: set[str]) -> Iterator[str]:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(value):
                yield f"{self._value(value)};"
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("stack_doubles" | "stack_vectors" as kind), [size])):
                declared.add(name)
                yield f"{'double' if kind == 'stack_doubles' else 'float'} {name}_[{self._value(size)}];"
            case ast.Assign([target], value):
                yield from self._assignment(target, value, declared)
            case ast.AugAssign(target, operator, value):
                yield self._set(target, self._value(ast.BinOp(target, operator, value)), declared)
            case ast.Return(value):
                yield f"return {self._value(value) if value else ''};"
            case ast.If(test, body, otherwise):
                rest = f" else {self._block(otherwise, declared)}" if otherwise else ""
                yield f"if ({self._value(test)}) {self._block(body, declared)}{rest}"
            case ast.While(test, body):
                yield f"while ({self._value(test)}) {self._block(body, declared)}"
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                yield from self._loop(name, [self._value(bound) for bound in bounds], body, declared)
            case ast.Continue() | ast.Break():
                yield f"{type(node).__name__.lower()};"
            case _:
                raise NotImplementedError(f"{self._tree.name}: no CUDA for `{ast.unparse(node)}`")

    def _loop(self, name: str, bounds: list[str], body: list[ast.stmt], declared: set[str]) -> Iterator[str]:
        start, stop, step = (*["0"] * (len(bounds) == 1), *bounds, "1")[:3]
        if any(isinstance(node, ast.For) for statement in body for node in ast.walk(statement)):
            yield "#pragma unroll 1"  # nested loops over many columns would take minutes to compile
        head = f"int {name}_ = {start}, stop = {stop}; {name}_ {'>' if step == '(-1)' else '<'} stop; {name}_ += {step}"
        yield f"for ({head}) {self._block(body, declared | {name})}"

    def _assignment(self, target: ast.expr, value: ast.expr, declared: set[str]) -> Iterator[str]:
        if not isinstance(target, ast.Tuple):
            yield self._set(target, self._value(value), declared)
            return
        names = [f"value{next(self._temporaries)}" for _ in target.elts]
        if isinstance(value, ast.Tuple):
            yield from (f"auto {name} = {self._value(part)};" for name, part in zip(names, value.elts, strict=True))
        else:
            yield f"auto [{', '.join(names)}] = {self._value(value)};"
        yield from (self._set(part, name, declared) for part, name in zip(target.elts, names, strict=True))

    def _set(self, target: ast.expr, value: str, declared: set[str]) -> str:
        """`assign` won't compile where Python would have widened the variable."""
        if not isinstance(target, ast.Name):
            return f"{self._value(target)} = {value};"
        known = target.id in declared
        declared.add(target.id)
        return f"assign({target.id}_, {value});" if known else f"auto {target.id}_ = {value};"

    def _value(self, node: ast.expr) -> str:
        """Local names get a trailing underscore, so that none is a word of C++."""
        match node:
            case ast.Name(name) if name in self._locals:
                return f"{name}_"
            case ast.Attribute(owner, field) if self._is_local(owner):
                return f"{self._value(owner)}.{field}"
            case ast.Name("WIDTH"):
                return "1"
            case ast.Name() | ast.Attribute() if inspect.isfunction(passed := self._evaluate(node)):
                return f"[](auto&&... given) {{ return {self._translation.name_of(passed)}(given...); }}"
            case ast.Constant() | ast.Name() | ast.Attribute() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return _literal(self._evaluate(node))
            case ast.BinOp(left, ast.Div(), right):
                return f"divide({self._value(left)}, {self._value(right)})"
            case ast.BinOp(left, ast.BitOr(), right):
                return f"either({self._value(left)}, {self._value(right)})"
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return f"square({self._value(left)})"
            case ast.BinOp(left, ast.Pow(), right):
                constant = not self._is_local(node)
                return _literal(self._evaluate(node)) if constant else f"pow({self._value(left)}, {self._value(right)})"
            case ast.BinOp(left, operator, right):
                return f"({self._value(left)} {OPERATORS[type(operator)]} {self._value(right)})"
            case ast.UnaryOp(unary, operand):
                return f"({OPERATORS[type(unary)]}{self._value(operand)})"
            case ast.BoolOp(joint, values):
                return f"({f' {OPERATORS[type(joint)]} '.join(map(self._value, values))})"
            case ast.Compare(left, signs, rest):
                pairs = zip(signs, pairwise(map(self._value, (left, *rest))), strict=True)
                return f"({' && '.join(f'{one} {OPERATORS[type(sign)]} {other}' for sign, (one, other) in pairs)})"
            case ast.IfExp(test, chosen, otherwise):
                return f"({self._value(test)} ? {self._value(chosen)} : {self._value(otherwise)})"
            case ast.Subscript(array, index):
                return f"{self._value(array)}[{self._value(index)}]"
            case ast.Tuple(parts):
                return f"tuple_of({', '.join(map(self._value, parts))})"
            case ast.Call(ast.Name(name), arguments, []) if name in self._locals:
                return f"{name}_({', '.join(map(self._value, arguments))})"
            case ast.Call(function, arguments, []):
                name = ast.unparse(function).rpartition(".")[2]
                name = self._translation.name_of(self._evaluate(function)) or RENAMED.get(name, name)
                return f"{name}({', '.join(map(self._value, arguments))})"
        raise NotImplementedError(f"{self._tree.name}: no CUDA for `{ast.unparse(node)}`")

    def _is_local(self, node: ast.expr) -> bool:
        return any(isinstance(part, ast.Name) and part.id in self._locals for part in ast.walk(node))

    def _evaluate(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self._globals)


def _struct(kind: Any) -> str:
    """A named tuple's fields, and a function of the tuple's name that fills them."""
    name = kind.__name__
    types = [f"Type_{field}" for field in kind._fields]
    head = f"template <{', '.join(f'class {one}' for one in types)}>"
    fields = list(map("{} {}".format, types, kind._fields))
    made = f"{name}_fields<{', '.join(types)}>{{{', '.join(kind._fields)}}}"
    return (
        f"{head} struct {name}_fields {{ {'; '.join(fields)}; }};\n"
        f"{head} inline __device__ auto {name}({', '.join(fields)}) {{ return {made}; }}\n"
    )


def _literal(value: float) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "(0.0 * infinity())" if math.isnan(value) else f"({math.copysign(1, value)} * infinity())"
    return f"({value!r})" if value < 0 else repr(value).lower()
