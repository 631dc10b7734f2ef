"""Hold a chain whose new K has outgrown its slot or block, and let it go on once the scheduler has made room."""

from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.layout import FINISHED, SWEEPING, WAITING


def check_room(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle != FINISHED:
        chain.peak = max(chain.peak, chain.k)
        chain.idle = WAITING if chain.k > chain.limit else SWEEPING
