"""Move the occupied states to the front, in order, with all that belongs to them."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.triangular import copy


def compact(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    margins, counts = args.margins + chain.states, args.counts + chain.cells
    if has_gaps(args, chain):
        _relabel(args, chain, margins, counts)
        if chain.segments == 1:  # a longer chain's segments have been relabelled
            relabel_path(args, chain, 0, chain.span)
    for row in range(chain.k_plus + 1):
        margins[row].departures = 0
        for k in range(0 if args.mixture and row else chain.k_plus):
            margins[row].departures += counts[row * chain.room + k]


@inlined
def _relabel(args: Arguments, chain: Record, margins: Pointer, counts: Pointer) -> None:
    """Labels only fall, so working upwards never overwrites what is still to move."""
    for row in range(1 if args.mixture else chain.k + 1):
        if row == 0 or margins[row - 1].label >= 0:
            target = margins[row - 1].label + 1 if row else 0
            for k in range(chain.k):
                if margins[k].label >= 0:
                    counts[target * chain.room + margins[k].label] = counts[row * chain.room + k]
    size = args.parameter_count
    parameters = args.parameters + chain.states * size
    for k in range(chain.k):
        label = margins[k].label
        if label >= 0:
            margins[label].log_weight = margins[k].log_weight
            copy(parameters + k * size, parameters + label * size, size + 0)


@inlined
def has_gaps(args: Arguments, chain: Record) -> bool:
    return args.margins[chain.states + chain.k_plus - 1].label != chain.k_plus - 1


@inlined
def relabel_path(args: Arguments, chain: Record, start: int, stop: int) -> None:
    path, margins = args.paths + chain.path, args.margins + chain.states
    for position in range(start, stop):
        if path[position] >= 0:
            path[position] = margins[path[position]].label
