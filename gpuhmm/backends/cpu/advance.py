"""End a chain's sweep."""

from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.layout import FINISHED


def advance(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle:
        return
    chain.sweep += 1
    if chain.sweep == chain.until:
        chain.idle = FINISHED
