"""A part that gives each state a name or number, and holds the path to it at the steps where that is known.

A known step's features are its name, and how many steps have that name. A state's statistics are its known steps'
count, and their sums of the name, of its square and of that number. Its parameter and coefficient are its name, or −1.
"""

import math

import numpy as np

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import Vector, floats, where
from gpuhmm.families.assembly import Part

MODULUS = 1 << 20  # of that number, so that a float holds it exactly
PULL = 100  # of a side's share of the known steps on a deal, in bits for each doubling


def part(numbered: bool, prior_count: int) -> Part:
    return Part((__name__,), 0, 2, prior_count, 1, 1, 4, constants=(("numbered", int(numbered)),))


def features(known: np.ndarray) -> np.ndarray:
    return np.where(known[:, None] < 0, np.nan, np.column_stack([known, np.bincount(known + 1)[known + 1] % MODULUS]))


@inlined
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    gap = coefficients[0] - observation[0]
    return floats(where(gap * gap > 0.25, -math.inf, 0))


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int) -> None:
    name = np.float64(observation[0])
    if thread == 0 and name == name:
        statistics[0], statistics[1] = statistics[0] + 1, statistics[1] + name
        statistics[2], statistics[3] = statistics[2] + name * name, statistics[3] + observation[1]


@inlined
def draw(statistics: Pointer, parameters: Pointer, coefficients: Pointer, numbered: int) -> None:
    if not numbered:
        parameters[0] = statistics[1] / statistics[0] if statistics[0] else -1.0
    coefficients[0] = parameters[0]


@inlined
def log_marginal(statistics: Pointer, parameters: Pointer, numbered: int) -> float:
    """A state must have all the steps of one name, or no known step."""
    count = statistics[0]
    if numbered:
        return 0.0 if statistics[1] == count * parameters[0] else -math.inf
    whole = count * statistics[2] == statistics[1] ** 2 and statistics[3] == count * (int(count) % MODULUS)
    return 0.0 if whole else -math.inf


@inlined
def estimate(statistics: Pointer, coefficients: Pointer) -> None:
    """The side with more of the known steps then gets them all."""
    coefficients[0] = PULL * math.log2(statistics[0] + 1e-30)


@inlined
def deal_density(coefficients: Pointer, observation: Pointer) -> Vector:
    return floats(where(floats(observation[0]) >= 0, coefficients[0], 0))
