"""A formula as a list of steps, which a results file can hold as data.

A step is an operation and its operands: the places of earlier steps, a number, or a symbol's name. Reading one back
only builds a formula from the known operations, so nothing in a file is ever run as code.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from gpuhmm.device.expressions import PRIMITIVES, Expression, apply, formula, in_order
from gpuhmm.errors import DamagedError

MOST_STEPS = 10_000
DEEPEST = 300  # operations within one another; derivatives of more would overflow Python's stack
Steps = list[tuple[str, Any]]


def steps_of(result: Expression) -> Steps:
    places = {node: place for place, node in enumerate(in_order([result]))}
    return [(node.operation, [places[part] for part in node.parts] or node.operands) for node in places]


def digest_of(steps: Steps) -> str:
    return hashlib.sha256(repr(steps).encode()).hexdigest()[:16]


def checked(steps: Any, symbols: Collection[str]) -> Steps:
    """Steps from a file, which may use these symbols."""
    if not isinstance(steps, list) or not 0 < len(steps) <= MOST_STEPS:
        raise DamagedError(f"a stored density must be a list of 1 to {MOST_STEPS:,} steps")
    depths: list[int] = []
    for place, step in enumerate(steps):
        match step:
            case ["number", [float()]]:
                depths.append(0)
            case ["symbol", [str(name), int()]] if name in symbols:
                depths.append(0)
            case [str(operation), [*parts]] if _is_operation(operation, parts, place):
                depths.append(1 + max(depths[part] for part in parts))
            case _:
                raise DamagedError(f"step {place} of the stored density is not one that a formula can have")
    if max(depths) > DEEPEST:
        raise DamagedError(f"the stored density is over {DEEPEST} operations deep")
    return steps


def _is_operation(operation: str, parts: list[Any], place: int) -> bool:
    known = operation in PRIMITIVES and len(parts) == PRIMITIVES[operation].code.count("{}")
    return known and all(type(part) is int and 0 <= part < place for part in parts)


def rebuilt(steps: Steps, symbols: Mapping[str, Expression]) -> Expression:
    """The formula, with these in its symbols' places."""
    nodes: list[Expression] = []
    for operation, operands in steps:
        if operation in PRIMITIVES:
            nodes.append(apply(operation, *(nodes[part] for part in operands)))
        else:
            nodes.append(symbols[operands[0]] if operation == "symbol" else formula(operands[0]))
    return nodes[-1]
