"""Draw the start row and the transition rows from their Dirichlet conditionals, in logs."""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.random import stream_of, try_log_gammas
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.purposes import ROWS
from gpuhmm.backends.transitions.dirichlet import cell_number, prior_count
from gpuhmm.device.intrinsics import WIDTH, Pointer, Stream, jitted, precise
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LN2
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_doubles, as_integer_vectors, as_integers
from gpuhmm.device.intrinsics.vectors import doubles, element

LEAST_LOG = LEAST_POWER * LN2  # what `rows` drops is far below the filter's floor, and `log_rows` keeps it


def draw_rows(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    size = chain.k_plus if args.infinite else chain.k
    rows = 1 if args.mixture else size + 1
    width = size + args.infinite  # the infinite model's rows have a remainder
    logs = as_doubles(scratch)
    numbers = as_integers(as_doubles(scratch) + (rows * width + WIDTH))
    for row in range(rows):
        for k in range(size):
            count = args.counts[chain.cells + row * chain.room + k] if row <= chain.k_plus and k < chain.k_plus else 0
            logs[row * width + k] = prior_count(args, chain, row, k, chain.k + 0) + count
            numbers[row * width + k] = cell_number(row, k)
        if args.infinite:
            logs[row * width + size] = chain.alpha * math.exp(args.margins[chain.states + size].log_tail)
            numbers[row * width + size] = cell_number(row, MAX_STATES)
    shapes_to_log_gammas(logs, numbers, rows * width, stream_of(args, chain, ROWS))
    for row in range(rows):
        cells = logs + row * width
        log_total = store_row(
            args, chain.cells + row * chain.room, cells, size + 0, width + 0, 0.0, as_doubles(numbers)
        )
        args.margins[chain.states + row].log_rest = cells[size] - log_total if args.infinite else -math.inf


@jitted
def shapes_to_log_gammas(values: Pointer, numbers: Pointer, count: int, stream: Stream) -> None:
    """In place. `values` needs room for a vector after its end, and `numbers` for 3·count + 48 more."""
    places = numbers + (count + WIDTH)
    attempt = 0
    shapes = as_doubles(places + count)
    waiting = 0
    as_double_vectors(values + count)[0] = doubles(1e6)
    for first in range(0, count, WIDTH):
        block = as_double_vectors(values + first)
        drawn, rejected = try_log_gammas(block[0], stream, as_integer_vectors(numbers + first)[0], attempt)
        rejected &= (1 << min(count - first, WIDTH)) - 1
        while rejected:  # the few rejects are gathered, to be tried again together
            index = first + trailing_zeros(rejected)
            rejected = rejected & (rejected - 1)
            shapes[waiting] = values[index]
            numbers[waiting] = numbers[index]
            places[waiting] = index
            waiting += 1
        block[0] = drawn
    while waiting:
        count = waiting
        waiting = 0
        attempt = attempt + 1
        as_double_vectors(shapes + count)[0] = doubles(1e6)
        for first in range(0, count, WIDTH):
            block = as_double_vectors(shapes + first)
            drawn, rejected = try_log_gammas(block[0], stream, as_integer_vectors(numbers + first)[0], attempt)
            for index in range(first, min(first + WIDTH, count)):
                values[places[index]] = element(drawn, index - first)
                if rejected >> (index - first) & 1:
                    shapes[waiting] = shapes[index]
                    numbers[waiting] = numbers[index]
                    places[waiting] = places[index]
                    waiting += 1


@jitted
def store_row(
    args: Arguments, first: int, logs: Pointer, size: int, width: int, log_mass: float, work: Pointer
) -> float:
    """Scale `width` log gamma draws to sum to `log_mass`, and store the first `size`.

    The draws are left relative to the largest. Returns what else to subtract from them.
    """
    best = -math.inf
    total = 0.0
    for k in range(width):
        best = max(best, logs[k])
    for k in range(0, width, WIDTH):
        as_double_vectors(work + k)[0] = precise.exp(as_double_vectors(logs + k)[0] - best)
    for k in range(width):
        logs[k] -= best
        total += work[k]
    log_total = math.log(total) - log_mass
    scale = (math.exp(log_mass) if log_mass else 1.0) / total
    for k in range(size):
        args.log_rows[first + k] = logs[k] - log_total
        args.rows[first + k] = work[k] * scale if logs[k] - log_total > LEAST_LOG else 0.0
    return log_total
