"""The forward filter under stored draws, in doubles, with a draw in each element of a vector.

It draws nothing, and runs on the host with the CPU's densities. Messages are probabilities, or their logs where some
moves are forbidden.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.cpu.workspace import densities_address
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.backends.switching.driven import driven_row
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.device.intrinsics import precise, whole_range
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.elementary import LN2, maximum
from gpuhmm.device.intrinsics.pointers import Pointer, as_double_vectors, as_vectors, call, pointer_to
from gpuhmm.device.intrinsics.vectors import WIDTH, Vector, doubles, floats, fma, where
from gpuhmm.results.parameters import Parameters

CHUNK = 1 << 17  # steps × states at a time, to stay in the cache
BATCH = 16  # steps whose densities are found in one call
START, MESSAGE, REGIME, FIELDS = range(4)  # of a state


class Observed(NamedTuple):
    """A series, as one set of draws sees it."""

    family: Specialisation
    features: np.ndarray  # [step, feature]
    lengths: np.ndarray  # of its sequences
    coefficients: np.ndarray  # [state, coefficient]
    sparse: bool  # whether some moves are forbidden, so that a state that is far behind may yet be the only way on


class Filtered(NamedTuple):
    steps: slice
    probabilities: np.ndarray  # [step, place]; `Filter.places` has each state's
    scores: np.ndarray  # [step, draw]: the log density given the steps before, less the family's offset
    changes: np.ndarray  # [step, draw]: the probability that the regime has just changed


class Filter:
    def __init__(self, observed: Observed, parameters: Parameters, regimes: np.ndarray | None = None) -> None:
        """`regimes` has each state's."""
        k, self._observed = parameters.k, observed
        self._lanes = np.argsort(np.argsort(-k, kind="stable"))
        self._sizes = np.sort(k)[::-1][::WIDTH].copy()
        (tiles, lanes), within = np.divmod(np.repeat(self._lanes, k), WIDTH), ranges(0 * k, k)
        rows = starts_of(self._sizes)[tiles] + within
        self.places, (sources, targets, chances) = rows * WIDTH + lanes, parameters.cells()
        self._states = np.zeros((self._sizes.sum(), FIELDS, WIDTH))
        self._states[rows, START, lanes], self._states[rows, REGIME, lanes] = (
            parameters.start,
            within if regimes is None else regimes,
        )
        self._coefficients = np.zeros((self._sizes.sum(), observed.coefficients.shape[1], WIDTH), np.float32)
        self._coefficients[rows, :, lanes] = observed.coefficients
        self._moves = np.zeros(((self._sizes**2).sum(), WIDTH))
        self._moves[
            (starts_of(self._sizes**2)[tiles] + within * self._sizes[tiles])[sources] + within[targets], lanes[sources]
        ] = chances

    def weights(self, by_state: np.ndarray) -> np.ndarray:
        """[state, any] as [place, any], so that the probabilities times this sum over all the draws' states."""
        found = np.zeros((self._states.shape[0] * WIDTH, by_state.shape[1]), np.float32)
        found[self.places] = by_state
        return found

    def run(self, ahead: bool = False) -> Iterator[Filtered]:
        """With `ahead`, a step's probabilities rest only on the steps before it."""
        family, features, lengths, _, sparse = self._observed
        features, width = np.ascontiguousarray(features, np.float32), self._states.shape[0] * WIDTH
        firsts, most = np.isin(np.arange(len(features)), starts_of(lengths)), int(self._sizes[0])
        room, settings = (
            np.zeros((BATCH + 8) * most * WIDTH),
            (family.drivers, family.logit_count, int(sparse), int(ahead)),
        )
        for first in range(0, len(features), count := max(1, CHUNK // width)):
            steps = min(count, len(features) - first)
            probabilities, figures = (
                np.empty((steps, width), np.float32),
                np.empty((steps, 2, len(self._sizes) * WIDTH)),
            )
            model = self._sizes, self._states, self._coefficients, self._moves
            _filter(densities_address(family), features, firsts, first, *model, settings, probabilities, figures, room)
            yield Filtered(slice(first, first + steps), probabilities, *figures[..., self._lanes].swapaxes(0, 1))


def log_densities(family: Specialisation, features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """[step, state], less the family's offset."""
    count, groups = len(coefficients), -(-len(coefficients) // WIDTH)
    packed = np.resize(coefficients, (groups, WIDTH, coefficients.shape[1])).mT.astype(np.float32, order="C")
    found = np.empty((len(features), groups * WIDTH), np.float32)
    _densities(densities_address(family), np.ascontiguousarray(features, np.float32), packed, found)
    return LN2 * np.nan_to_num(found[:, :count], nan=-np.inf, neginf=-np.inf).astype(float)


@compiled
def _densities(address: int, features: np.ndarray, packed: np.ndarray, found: np.ndarray) -> None:
    call(
        address,
        (pointer_to(packed), pointer_to(packed), len(packed), pointer_to(features), len(features), pointer_to(found)),
    )


@compiled
def _filter(
    address: int,
    features: np.ndarray,
    firsts: np.ndarray,
    first: int,
    sizes: np.ndarray,
    states: np.ndarray,
    coefficients: np.ndarray,
    moves: np.ndarray,
    settings: tuple[int, int, int, int],
    probabilities: np.ndarray,
    figures: np.ndarray,
    room: np.ndarray,
) -> None:
    (drivers, logit_count, sparse, ahead), count, width = settings, coefficients.shape[1], features.shape[1]
    row = cell = 0
    for tile, k in enumerate(sizes):
        own, matrix = as_double_vectors(pointer_to(states)) + row * FIELDS, as_double_vectors(pointer_to(moves)) + cell
        packed, work = as_vectors(pointer_to(coefficients)) + row * count, as_double_vectors(pointer_to(room))
        densities = as_vectors(work + 4 * k)
        for step in range(len(probabilities)):
            values = pointer_to(features) + (first + step) * width
            if step % BATCH == 0:
                left = len(probabilities) - step
                call(address, (packed, packed, k, values, left if left < BATCH else BATCH, densities))
            for j in range(k if drivers and not firsts[first + step] else 0):
                driven_row(packed + ((j + 1) * count - logit_count), values + -drivers, as_vectors(work), k, drivers)
                for target in range(k):
                    matrix[j * k + target] = doubles(as_vectors(work)[target])
            _predict(own, matrix, k, firsts[first + step], sparse, work)
            out, figure = (
                as_vectors(pointer_to(probabilities) + step * probabilities.shape[1]) + row,
                as_double_vectors(pointer_to(figures)) + (2 * step * len(sizes) + tile),
            )
            figure[0], figure[len(sizes)] = _observe(own, densities + step % BATCH * k, k, sparse, ahead, work, out)
        row, cell = row + k, cell + k * k


@inlined
def _exp(x: Vector) -> Vector:
    """For x <= 0. NaN gives 0."""
    return where(x > -700, precise.exp(x), 0)


@inlined
def _predict(own: Pointer, matrix: Pointer, k: int, fresh: bool, sparse: int, work: Pointer) -> None:
    """Leaves each state's prediction as total × exp(shift), and the part of the total that comes from other regimes."""
    shifts, totals, changed, weights = work, work + k, work + 2 * k, work + 3 * k
    for target in range(k):
        shift, total, moved = doubles(-math.inf if sparse else 0), doubles(0), doubles(0)
        for j in range(k if sparse else 0):
            shift = maximum(where(matrix[j * k + target] > 0, own[j * FIELDS + MESSAGE], -math.inf), shift)
        for j in range(k if sparse or target == 0 else 0):
            message = own[j * FIELDS + MESSAGE]
            weights[j] = _exp(where(message > shift, 0, message - shift)) if sparse else message
        for j in range(k):
            flow = weights[j] * matrix[j * k + target]
            total += flow
            moved += where(own[j * FIELDS + REGIME] == own[target * FIELDS + REGIME], 0, flow)
        if fresh:
            shift, total, moved = doubles(0), own[target * FIELDS + START], doubles(0)
        shifts[target], totals[target], changed[target] = shift, total, moved


@inlined
def _joint(densities: Pointer, shifts: Pointer, totals: Pointer, state: int) -> Vector:
    """The log of what multiplies a state's total, once the step is seen."""
    joint = maximum(fma(doubles(densities[state]), LN2, shifts[state]), doubles(-math.inf))
    return where(totals[state] > 0, joint, -math.inf)


@inlined
def _observe(
    own: Pointer, densities: Pointer, k: int, sparse: int, ahead: int, work: Pointer, out: Pointer
) -> tuple[Vector, Vector]:
    """Returns the score and the chance of a change.

    A draw under which the step is impossible goes on as if it were missing.
    """
    shifts, totals, changed, weights = work, work + k, work + 2 * k, work + 3 * k
    top, total, change = doubles(-math.inf), doubles(0), doubles(0)
    for state in range(k):
        top = maximum(_joint(densities, shifts, totals, state), top)
    for state in range(k):
        factor = _exp(_joint(densities, shifts, totals, state) - top)
        weights[state], change = factor * totals[state], fma(factor, changed[state], change)
        total += weights[state]
    possible = total > 1e-305
    score, scale = where(possible, top + whole_range.log(total), -math.inf), where(possible, 1 / total, 0)
    for state in range(k):
        chance = weights[state] * scale
        if sparse:
            message = where(possible, _joint(densities, shifts, totals, state) - score, shifts[state])
            own[state * FIELDS + MESSAGE] = message + whole_range.log(totals[state])
        else:
            own[state * FIELDS + MESSAGE] = where(possible, chance, totals[state])
        if ahead:
            chance = totals[state] * _exp(shifts[state]) if sparse else totals[state]
        out[state] = floats(where(chance > 1e-30, chance, 0))
    return score, change * scale
