"""Print a traced log density as the three functions that the operations need of it.

What depends on the data alone is worked out once on the host, as features, and what depends on the parameters alone
once for each state, as coefficients. Each is a pair of floats that sum to it, and the rest is done in doubles, so that
a density needs no care over rounding.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.device.expressions import DATA, PARAMETERS, PRIMITIVES, Expression, derivative, in_order
from gpuhmm.device.intrinsics.elementary import LOG2E

OBSERVED_SHARE = 0.75  # of the curvature; the rest is the score's outer product, which keeps far points' steps short
HEAD = """
import math
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.pointers import Pointer, row_of
from gpuhmm.device.intrinsics.vectors import Vector, belongs, doubles, element, floats, sqrt, store_total, where
from gpuhmm.device.intrinsics.whole_range import cos, exp, log, log1p
from gpuhmm.device.special import bessel, digamma, gammaln, trigamma

@inlined
def store_pair(pair: Pointer, value: float) -> None:
    pair[0] = value
    pair[1] = value - pair[0] if abs(pair[0]) < math.inf else 0.0
"""


class Density(NamedTuple):
    code: str
    features: list[Expression]  # after the guide's
    coefficients: list[Expression]


def compile_density(density: Expression, terms: Sequence[tuple[Expression, Any]], guides: int) -> Density:
    """Parameter i is the symbol `i`. It enters the density through the predictor `terms[i][0]`, times `terms[i][1]`."""
    sums = _expansion(density, terms)
    features = _leaves([density, *sums], DATA)
    loads = {node: _pair("observation", guides + 2 * place) for place, node in enumerate(features)}
    coefficients = _leaves([density], PARAMETERS)
    held = {node: _pair("coefficients", 2 * place) for place, node in enumerate(coefficients)}
    functions = _log_density(density, loads | held), _draw(coefficients), _expand(sums, loads)
    return Density(
        "\n".join([HEAD, *("@inlined\n" + "\n    ".join(lines) for lines in functions)]), features, coefficients
    )


def as_pairs(values: Sequence[Any], rows: int) -> np.ndarray:
    """[row, 2 × value]."""
    whole = np.column_stack([np.zeros((rows, 0)), *(np.broadcast_to(value, rows) for value in values)])
    with np.errstate(all="ignore"):
        high = whole.astype(np.float32)
        return np.dstack([high, np.where(np.isfinite(high), whole - high, 0)]).reshape(rows, 2 * len(values))


def _expansion(density: Expression, terms: Sequence[tuple[Expression, Any]]) -> list[Expression]:
    """A point's part of a packed triangle: rows of curvature, and then the gradient and the log density.

    The curvature only shapes proposals. It is a blend that can't be negative, and is the information on average.
    """
    scores = {predictor: derivative(density, predictor) for predictor, _ in terms}

    def curvature(first: Expression, second: Expression) -> Expression:
        observed = np.maximum(-derivative(scores[first], first), 0) if first is second else 0
        return OBSERVED_SHARE * observed + (1 - OBSERVED_SHARE) * scores[first] * scores[second]

    cells = [curvature(one, other) * x * z for i, (one, x) in enumerate(terms) for other, z in terms[: i + 1]]
    return [*cells, *(scores[predictor] * x for predictor, x in terms), density]


def _leaves(results: list[Expression], kind: int) -> list[Expression]:
    """The largest parts that depend on one kind of symbol alone, less any arithmetic that is cheaper than a load."""

    def is_leaf(node: Expression) -> bool:
        cheap = node.operation in ("add", "subtract", "multiply") and not all(part.depends for part in node.parts)
        return node.depends == kind and not (cheap and kind == DATA)

    return list(filter(is_leaf, in_order(results, is_leaf)))


def _pair(array: str, index: int) -> str:
    return f"doubles({array}[{index}]) + doubles({array}[{index + 1}])"


def _steps(results: list[Expression], given: dict[Expression, str], names: dict[Expression, str]) -> Iterator[str]:
    """The lines that work them out. `names` has the variable of all that has been, and gets these."""
    for node in in_order(results, lambda node: node in given or node in names):
        if node in names:
            continue
        if node in given or node.parts:
            code = given.get(node) or PRIMITIVES[node.operation].code.format(*map(names.get, node.parts))
        elif node.depends:
            code = f"doubles(parameters[{node.operands[0]}])"
        else:
            code = f"doubles({node.operands[0]!r})".replace("inf", "math.inf").replace("nan", "math.nan")
        names[node] = f"v{len(names)}"
        yield f"{names[node]} = {code}"


def _log_density(density: Expression, given: dict[Expression, str]) -> Iterator[str]:
    names: dict[Expression, str] = {}
    yield "def log_density(coefficients: Pointer, observation: Pointer) -> Vector:"
    yield from _steps([density], given, names)
    yield f"return where(observation[0] == observation[0], floats({names[density]} * {LOG2E}), 0)"


def _draw(coefficients: list[Expression]) -> Iterator[str]:
    names: dict[Expression, str] = {}
    yield "def draw(parameters: Pointer, coefficients: Pointer) -> None:"
    yield from _steps(coefficients, {}, names)
    for place, node in enumerate(coefficients):
        yield f"store_pair(coefficients + {2 * place}, element({names[node]}, 0))"


def _expand(sums: list[Expression], loads: dict[Expression, str]) -> Iterator[str]:
    names: dict[Expression, str] = {}
    counts = ", ".join(f"{name}: int" for name in ("label", "first", "stop", "threads", "all_features"))
    yield f"def expand(points: Pointer, path: Pointer, parameters: Pointer, expansions: Pointer, {counts}) -> None:"
    yield from _steps(_leaves(sums, PARAMETERS), {}, names)
    yield from (f"sum{place} = doubles(0)" for place in range(len(sums)))
    yield "for index in range(first, stop, threads):"
    yield "    if belongs(path, index, label):"
    yield "        observation = row_of(points, index, all_features)"
    yield "        seen = observation[0] == observation[0]"
    yield from (f"        {line}" for line in _steps(sums, loads, names))
    yield from (f"        sum{place} += where(seen, {names[node]}, 0)" for place, node in enumerate(sums))
    yield from (f"store_total(expansions + {place}, sum{place})" for place in range(len(sums)))
