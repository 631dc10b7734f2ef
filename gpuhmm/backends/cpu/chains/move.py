"""Carry each chain's occupied states to the slot that the scheduler chose. Old and new slots never overlap."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.layout import KEPT_BLOCKS
from gpuhmm.device.intrinsics import Pointer
from gpuhmm.device.triangular import copy


def move_chains(args: Arguments, item: int, scratch: Pointer) -> None:
    chain, slot = args.chains[item], args.slots[item]
    for row in range(1 if args.mixture else chain.k_plus + 1):
        source, target = chain.cells + row * chain.room, slot.cells + row * slot.room
        for k in range(chain.k_plus):
            args.counts[target + k] = args.counts[source + k]
            args.rows[target + k] = args.rows[source + k]
    for row in range(chain.kept + 1):
        source, target = KEPT_BLOCKS * chain.cells + row * chain.room, KEPT_BLOCKS * slot.cells + row * slot.room
        copy(args.kept + source, args.kept + target, chain.kept)
    for index in range(chain.k_plus + 1):
        old, new = args.margins[chain.states + index], args.margins[slot.states + index]
        new.log_weight, new.log_tail, new.log_rest = old.log_weight, old.log_tail, old.log_rest
        new.log_marginal = old.log_marginal
        new.departures, new.occupancy, new.label = old.departures, old.occupancy, old.label
    count = args.parameter_count
    copy(args.parameters + chain.states * count, args.parameters + slot.states * count, chain.k_plus * count)
    count = args.statistic_count
    copy(args.statistics + chain.states * count, args.statistics + slot.states * count, chain.k_plus * count)
