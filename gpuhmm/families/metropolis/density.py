"""Print a traced log density as the three functions that the operations need of it.

What depends on the data alone is worked out once on the host, as features, and what depends on the parameters alone
once for each state, as coefficients. Each is a pair of floats that sum to it, and the rest is done in doubles, so that
a density needs no care over rounding.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.backends.metropolis.priors import PRIOR_FIELDS
from gpuhmm.device.expressions import (
    DATA,
    ONE,
    PARAMETERS,
    PRIMITIVES,
    ZERO,
    Expression,
    derivative,
    evaluate,
    in_order,
)
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.simplifying import TRUTHS, Simplifier, total
from gpuhmm.device.triangular import triangle
from gpuhmm.families.metropolis import draws, guide
from gpuhmm.families.metropolis.curvatures import Curvature
from gpuhmm.variables import Arrays

# These cost less than loading a pair. So would a comparison, but a value that lies on a limit needs all its digits.
CHEAP = ("add", "subtract", "multiply", "where")
HEAD = """
import math

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.pointers import Pointer, row_of
from gpuhmm.device.intrinsics.vectors import Vector, belongs, doubles, element, floats, fma, sqrt, store_total, where
from gpuhmm.device.intrinsics.whole_range import cos, exp, log, log1p
from gpuhmm.device.special import bessel, digamma, gammaln, trigamma

@inlined
def store_pair(pair: Pointer, value: float) -> None:
    pair[0] = value
    pair[1] = value - pair[0] if abs(pair[0]) < math.inf else 0.0
"""


class CompiledDensity(NamedTuple):
    code: str
    features: list[Expression]  # after the guide's
    coefficients: list[Expression]
    guides: int
    effects: int

    def part(self, size: int, separate: int, parameter_count: int, varied: Sequence[int] = ()) -> Part:
        """So many of a state's parameters are sampled, and the first are its own. Effects add to those `varied`."""
        constants = {"size": size, "separate": separate, "guides": self.guides}
        constants |= {"first_varied": varied[0] if varied else 0, "last_varied": varied[-1] if varied else 0}
        return Part(
            modules=(draws.__name__, guide.__name__, self.code),
            columns=1,
            feature_count=self.guides + len(_stored_floats(self.features)) + self.effects,
            prior_count=FIRST_FIELD + size * PRIOR_FIELDS,
            parameter_count=parameter_count,
            coefficient_count=max(2 * len(self.coefficients), 3 * self.guides),
            statistic_count=3 * self.guides,
            expansion_count=max(triangle(size + 1), 2 * size + 1),
            effect_count=self.effects,
            constants=tuple(constants.items()),
        )

    def feature_pairs(self, symbols: Arrays, steps: int) -> np.ndarray:
        """[step, feature], without the guides and the effects."""
        return _as_pairs(evaluate(self.features, symbols), steps)[:, _stored_floats(self.features)]

    def coefficient_pairs(self, parameters: Any) -> np.ndarray:
        """[state, coefficient], from [parameter, state]."""
        symbols = {str(place): own for place, own in enumerate(parameters)}
        pairs = _as_pairs(evaluate(self.coefficients, symbols), len(parameters[0]))
        return np.pad(pairs, ((0, 0), (0, max(3 * self.guides - pairs.shape[1], 0))))


def compile_density(
    density: Expression,
    terms: Sequence[tuple[Expression, Any]],
    guides: int,
    effects: Sequence[Expression],
    curvature: Curvature,
) -> CompiledDensity:
    """Parameter i is the symbol `i`. It enters the density through the predictor `terms[i][0]`, times `terms[i][1]`.

    The member's `effects` are a row's last features. They keep changing, so nothing is worked out from them ahead.
    """
    sums = _expansion(density, terms, curvature)
    features = _features([density, *sums])
    places = {stored: guides + place for place, stored in enumerate(_stored_floats(features))}
    loads = {
        node: _load("observation", [places[half] for half in (2 * index, 2 * index + 1) if half in places])
        for index, node in enumerate(features)
    }
    loads |= {node: _load("observation", [guides + len(places) + place]) for place, node in enumerate(effects)}
    in_bits = Simplifier(loads, in_range=True).simplified(density * LOG2E)
    coefficients = _parameter_parts([in_bits])
    held = {node: _load("coefficients", [2 * place, 2 * place + 1]) for place, node in enumerate(coefficients)}
    functions = _log_density(in_bits, loads | held), _draw(coefficients), _expand(sums, loads)
    code = "\n".join([HEAD, *("@inlined\n" + "\n    ".join(lines) for lines in functions)])
    return CompiledDensity(code, features, coefficients, guides, len(effects))


def _as_pairs(values: Sequence[Any], rows: int) -> np.ndarray:
    """[row, 2 × value]."""
    pairs = np.empty((len(values), 2, rows), np.float32)
    with np.errstate(all="ignore"):
        for pair, value in zip(pairs, values, strict=True):
            pair[0] = value
            pair[1] = np.where(np.isfinite(pair[0]), np.subtract(value, pair[0], dtype=float), 0)
    return pairs.reshape(2 * len(values), rows).T


def _stored_floats(features: list[Expression]) -> list[int]:
    return [2 * index + half for index, node in enumerate(features) for half in range(2 - (node.operation in TRUTHS))]


def _expansion(density: Expression, terms: Sequence[tuple[Expression, Any]], curvature: Curvature) -> list[Expression]:
    """A point's part of a packed triangle: rows of curvature, and then the gradient and the log density."""
    scores = {predictor: derivative(density, predictor) for predictor, _ in terms}
    cells = [curvature(scores, one, other) * x * z for i, (one, x) in enumerate(terms) for other, z in terms[: i + 1]]
    return [*cells, *(scores[predictor] * x for predictor, x in terms), density]


def _features(results: list[Expression]) -> list[Expression]:
    """The largest parts that depend on the data alone, less those that follow cheaply from the others."""

    def is_feature(node: Expression) -> bool:
        scaled = node.operation in ("add", "subtract", "multiply") and not all(part.depends for part in node.parts)
        return node.depends == DATA and not scaled

    largest = list(filter(is_feature, in_order(results, is_feature)))

    def is_at_hand(node: Expression) -> bool:
        return not node.depends or node in set(largest) or follows(node)

    def follows(node: Expression) -> bool:
        return node.operation in CHEAP and all(map(is_at_hand, node.parts))

    return [node for node in largest if not follows(node)]


def _parameter_parts(results: list[Expression]) -> list[Expression]:
    """The largest parts that depend on the parameters alone."""
    nodes = in_order(results, lambda node: node.depends == PARAMETERS)
    return [node for node in nodes if node.depends == PARAMETERS]


def _load(array: str, places: list[int]) -> str:
    return " + ".join(f"doubles({array}[{place}])" for place in places)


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


def _log_density(in_bits: Expression, given: dict[Expression, str]) -> Iterator[str]:
    names: dict[Expression, str] = {}
    yield "def log_density(coefficients: Pointer, observation: Pointer) -> Vector:"
    yield from _steps([in_bits], given, names)
    yield f"return where(observation[0] == observation[0], floats({names[in_bits]}), 0)"


def _draw(coefficients: list[Expression]) -> Iterator[str]:
    names: dict[Expression, str] = {}
    yield "def draw(parameters: Pointer, coefficients: Pointer) -> None:"
    yield from _steps(coefficients, {}, names)
    for place, node in enumerate(coefficients):
        yield f"store_pair(coefficients + {2 * place}, element({names[node]}, 0))"


class _Sum(NamedTuple):
    """A sum over points: the constant for each point, and the factor times the sum of the part."""

    constant: Expression
    factor: Expression
    part: Expression


def _split(simplifier: Simplifier, result: Expression) -> _Sum:
    terms = dict(simplifier.terms(result))
    constant = terms.pop(ONE, ZERO)
    part, factor = next(iter(terms.items())) if len(terms) == 1 else (total(terms), ONE)
    return _Sum(constant, factor, part)


def _expand(results: list[Expression], loads: dict[Expression, str]) -> Iterator[str]:
    simplifier = Simplifier(loads, in_range=False)
    sums = [_split(simplifier, result) for result in results]
    parts = {part: place for place, part in enumerate(dict.fromkeys([ONE, *(one.part for one in sums)]))}
    names: dict[Expression, str] = {}
    counts = ", ".join(f"{name}: int" for name in ("label", "first", "stop", "threads", "all_features"))
    yield f"def expand(points: Pointer, path: Pointer, parameters: Pointer, expansions: Pointer, {counts}) -> None:"
    yield from _steps([*_parameter_parts(list(parts)), *(node for one in sums for node in one[:2])], {}, names)
    yield from (f"sum{place} = doubles(0)" for place in parts.values())
    yield "for index in range(first, stop, threads):"
    yield "    if belongs(path, index, label):"
    yield "        observation = row_of(points, index, all_features)"
    yield "        seen = observation[0] == observation[0]"
    inner = dict(names)
    for part, place in parts.items():
        factors = list(part.parts) if part.operation == "multiply" and part not in loads else [part]
        yield from (f"        {line}" for line in _steps(factors, loads, inner))
        added = (
            f"fma({', '.join(map(inner.__getitem__, factors))}, sum{place})"
            if factors[1:]
            else f"sum{place} + {inner[part]}"
        )
        yield f"        sum{place} = where(seen, {added}, sum{place})"
    for place, (constant, factor, part) in enumerate(sums):
        value = f"fma({names[constant]}, sum0, {names[factor]} * sum{parts[part]})"
        yield f"store_total(expansions + {place}, where(sum0 > 0, {value}, 0))"
