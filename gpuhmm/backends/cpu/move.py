"""Carry each chain's occupied states to the slot that the scheduler chose. Old and new slots never overlap."""

from gpuhmm.backends.cpu.pointers import Pointer, State


def move_chains(state: State, item: int, scratch: Pointer) -> None:
    chain, slot = state.chains[item], state.slots[item]
    for row in range(1 if state.mixture else chain.k_plus + 1):
        source, target = chain.cells + row * chain.room, slot.cells + row * slot.room
        for k in range(chain.k_plus):
            state.counts[target + k] = state.counts[source + k]
            state.rows[target + k] = state.rows[source + k]
    for index in range(chain.k_plus + 1):
        old, new = state.margins[chain.states + index], state.margins[slot.states + index]
        new.log_weight, new.log_tail, new.log_rest = old.log_weight, old.log_tail, old.log_rest
        new.log_marginal = old.log_marginal
        new.departures, new.occupancy, new.label = old.departures, old.occupancy, old.label
    count = state.parameter_count
    for index in range(chain.k_plus * count):
        state.parameters[slot.states * count + index] = state.parameters[chain.states * count + index]
    count = state.statistic_count
    for index in range(chain.k_plus * count):
        state.statistics[slot.states * count + index] = state.statistics[chain.states * count + index]
