"""Smoothed state probabilities under each draw, summed in the ways that merging needs.

It runs on the host, with the CPU's densities. Its floors keep float32 clear of subnormals, and touch no posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.cpu.workspace import densities_address
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, floats, fma, inlined
from gpuhmm.device.intrinsics.elementary import exp2, maximum
from gpuhmm.device.intrinsics.pointers import as_floats, as_vectors, call, pointer_to
from gpuhmm.device.intrinsics.vectors import largest, sqrt, sum_of
from gpuhmm.families import scaling
from gpuhmm.models.encoder import Encoder
from gpuhmm.results.parameters import Parameters
from gpuhmm.variables import Arrays

BINS, PROBES = 128, 48
CHUNK = 2048  # steps that are smoothed together, within the cache
LEAST_TRANSITION, LEAST_CHANCE, LEAST_LOG2 = 1e-8, 1e-12, -40
FIRST, BIN, PROBE = range(3)  # of a step's marks: whether it starts a sequence, and its rows of the sums or −1


class Totals(NamedTuple):
    """With γ a step's smoothed probabilities. Merging two states adds their entries. Each has the draws first."""

    steps: np.ndarray  # [state]: Σ γ, gaps included
    histogram: np.ndarray  # [state, bin]: Σ γ over the observed steps; there is one bin unless the values lie on a line
    confusion: np.ndarray  # [state, state]: Σ γ·γᵀ
    overlap: np.ndarray  # [state, state]: Bhattacharyya's coefficient of the densities, times both states' steps
    transitions: np.ndarray  # [from, to]
    company: np.ndarray  # [state, state]: Σ γ times a fading average of the γ after it


class Smoother:
    def __init__(self, series: Dataset, encoder: Encoder, resolved: Arrays, parameters: Parameters) -> None:
        """Every state of the parameters must be visited."""
        self._parameters, self._address = parameters, densities_address(encoder.specialise(series))
        self._features = np.ascontiguousarray(encoder.observe(series, resolved)[0], np.float32)
        self._coefficients = encoder.coefficients(parameters.states, resolved)
        observed = encoder.emission.observed(series)[encoder.emission.windows(series).lasts]
        seen, line = np.flatnonzero(observed), encoder.emission.line(series)
        series = encoder.emission.view(series, resolved)
        self._bins, self._marks = 1 if line is None else BINS, np.full((len(series.values), 3), -1, np.int32)
        self._marks[starts_of(series.lengths), FIRST] = 1
        self._marks[seen, BIN] = 0 if line is None else _binned(line[seen])
        probed, self._probes = np.unique(
            seen[((np.arange(PROBES) + 0.5) * len(seen) / PROBES).astype(int)], return_inverse=True
        )
        self._marks[probed, PROBE] = self._bins + np.arange(len(probed))

    def smooth(self, draws: np.ndarray, memory: float) -> tuple[Totals, np.ndarray]:
        """Also returns γ at the probes, [draw, state, probe].

        Draws with fewer states are padded. The company fades over `memory` steps.
        """
        k = self._parameters.k[draws]
        most, (coefficients, rows) = int(k.max()), self._packed(draws, -(-int(k.max()) // WIDTH) * WIDTH)
        sums = np.zeros((len(draws), 1 + 4 * most + self._bins + PROBES, rows.shape[2]))
        room = np.zeros((2 * min(CHUNK, len(self._marks)) + 4 + sums.shape[1]) * rows.shape[2], np.float32)
        _smooth(
            self._address,
            self._features,
            self._marks,
            k,
            coefficients,
            rows,
            1 - math.exp(-1 / memory) if memory else 0.0,
            sums,
            room,
        )
        steps, confusion, overlap, transitions, company, histogram, probes = np.split(
            sums[..., :most], np.cumsum([1, *[most] * 4, self._bins]), axis=1
        )
        steps, sizes = steps[:, 0], np.sqrt(np.einsum("dkk->dk", overlap))
        weights = np.nan_to_num(steps / sizes, posinf=0)
        overlap, transitions = (
            overlap * weights[:, None] * weights[..., None],
            transitions * rows[:, 2 : 2 + most, :most],
        )
        return Totals(steps, histogram.mT.copy(), confusion, overlap, transitions, company), probes[:, self._probes].mT

    def _packed(self, draws: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients with states across vectors; and rows for the start, the occupancy, the transitions and their
        transpose.
        """
        parameters, k = self._parameters, self._parameters.k[draws]
        assert parameters.transitions is not None
        real = np.arange(width) < k[:, None]
        states = starts_of(parameters.k)[draws, None] + np.arange(width) * real
        coefficients = self._coefficients[states].reshape(len(draws), width // WIDTH, WIDTH, -1).mT
        transitions = np.zeros((len(draws), width, width))
        transitions[real[:, None] & real[..., None]] = (
            parameters.transitions[ranges(starts_of(parameters.k**2)[draws], k**2)] + LEAST_TRANSITION
        )
        first = [
            ((values[states] + LEAST_TRANSITION) * real)[:, None]
            for values in (parameters.start, parameters.occupancy / len(self._marks))
        ]
        return np.ascontiguousarray(coefficients), np.ascontiguousarray(
            np.concatenate([*first, transitions, transitions.mT], axis=1), np.float32
        )


def _binned(values: np.ndarray) -> np.ndarray:
    """Far values go in the end bins."""
    low, high = np.quantile(values := scaling.untied(values), [0.005, 0.995])
    return np.clip(np.nan_to_num(((values - low) / (high - low) + 0.25) * BINS / 1.5), 0, BINS - 1).astype(np.int32)


@compiled
def _smooth(
    address: int,
    features: np.ndarray,
    marks: np.ndarray,
    k: np.ndarray,
    coefficients: np.ndarray,
    rows: np.ndarray,
    fading: float,
    sums: np.ndarray,
    room: np.ndarray,
) -> None:
    groups, length, size = rows.shape[2] // WIDTH, min(CHUNK, len(marks)), sums.shape[1] * sums.shape[2]
    most = 0
    for count in k:
        most = count if count > most else most
    densities = as_vectors(pointer_to(room))
    forward, work, partial = (
        densities + length * groups,
        densities + 2 * length * groups,
        densities + (2 * length + 4) * groups,
    )
    for draw in range(len(k)):
        model = as_vectors(pointer_to(rows) + draw * rows.shape[1] * rows.shape[2])
        packed, totals = pointer_to(coefficients) + draw * (coefficients.size // len(k)), pointer_to(sums) + draw * size
        for first in range(0, len(marks), CHUNK):
            steps, own = length if first + length < len(marks) else len(marks) - first, pointer_to(marks) + 3 * first
            call(address, (packed, packed, groups, pointer_to(features) + first * features.shape[1], steps, densities))
            _filter(model, k[draw], groups, steps, own, densities, forward)
            _pass_back(model, k[draw], most, groups, steps, fading, own, densities, forward, work, partial)
            for index in range(size):
                totals[index] += as_floats(partial)[index]
                as_floats(partial)[index] = 0


@inlined
def _times(weights: Pointer, matrix: Pointer, k: int, groups: int) -> Vector:
    total = floats(0)
    for row in range(k):
        total = fma(as_floats(weights)[row], matrix[row * groups], total)
    return total


@inlined
def _dot(left: Pointer, right: Pointer, groups: int) -> Vector:
    total = floats(0)
    for group in range(groups):
        total = fma(left[group], right[group], total)
    return floats(sum_of(total))


@inlined
def _add_outer(matrix: Pointer, left: Pointer, right: Pointer, k: int, groups: int) -> None:
    for group in range(groups):
        for row in range(k):
            matrix[row * groups + group] = fma(as_floats(left)[row], right[group], matrix[row * groups + group])


@inlined
def _filter(
    model: Pointer, k: int, groups: int, steps: int, marks: Pointer, densities: Pointer, forward: Pointer
) -> None:
    """It leaves the densities scaled, and no longer in logs."""
    for step in range(steps):
        density, message, top = densities + step * groups, forward + step * groups, floats(-math.inf)
        for group in range(groups):
            top = maximum(density[group], top)
        for group in range(groups):
            density[group] = exp2(maximum(density[group] - largest(top), floats(LEAST_LOG2)))
            if marks[3 * step + FIRST] > 0 or step == 0:
                message[group] = model[group + groups * (marks[3 * step + FIRST] < 0)]
            else:
                message[group] = _times(message + -groups, model + (2 * groups + group), k, groups)
        scale = 1 / _dot(message, density, groups)
        for group in range(groups):
            message[group] = maximum(message[group] * density[group] * scale, floats(LEAST_CHANCE))


@inlined
def _pass_back(
    model: Pointer,
    k: int,
    most: int,
    groups: int,
    steps: int,
    fading: float,
    marks: Pointer,
    densities: Pointer,
    forward: Pointer,
    work: Pointer,
    sums: Pointer,
) -> None:
    """The sums' rows are the steps, the confusion, the overlap, the transitions less their probabilities, the company,
    and those marked.
    """
    later, chance, other, recent, square = work, work + groups, work + 2 * groups, work + 3 * groups, most * groups
    confusion, marked, transposed = sums + groups, sums + (groups + 4 * square), model + (2 + groups * WIDTH) * groups
    for step in range(steps - 1, -1, -1):
        density, message, mark = densities + step * groups, forward + step * groups, marks + 3 * step
        last = step == steps - 1 or mark[3 + FIRST] > 0
        for group in range(groups if last else 0):
            later[group] = floats(1)
        scale, mixture = 1 / _dot(message, later, groups), 1 / _dot(model + groups, density, groups)
        for group in range(groups):
            chance[group] = maximum(message[group] * later[group] * scale, floats(LEAST_CHANCE))
            other[group] = sqrt(density[group] * mixture)
            sums[group] = sums[group] + chance[group]
            for kind in range(BIN, PROBE + 1):
                if mark[kind] >= 0:
                    marked[mark[kind] * groups + group] = marked[mark[kind] * groups + group] + chance[group]
        if fading:
            for group in range(groups):
                recent[group] = chance[group] if last else fma(chance[group] - recent[group], fading, recent[group])
            _add_outer(confusion + 3 * square, chance, recent, k, groups)
        if mark[BIN] >= 0:
            _add_outer(confusion, chance, chance, k, groups)
            _add_outer(confusion + square, other, other, k, groups)
        if step > 0 and mark[FIRST] < 0:
            for group in range(groups):
                other[group] = density[group] * later[group]
            for group in range(groups):
                later[group] = _times(other, transposed + group, k, groups)
            scale = 1 / _dot(message + -groups, later, groups)
            for group in range(groups):
                later[group], other[group] = later[group] * scale, other[group] * scale
            _add_outer(confusion + 2 * square, message + -groups, other, k, groups)
