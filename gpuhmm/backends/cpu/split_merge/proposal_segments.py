"""Do a segment's part of the task that its chain's attempt to split or merge has set."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.split_merge.deal import deal_segment, distance_from_anchor
from gpuhmm.backends.cpu.split_merge.sides import is_split
from gpuhmm.backends.layout import DEAL, EXPAND, FIND, NOTHING
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.intrinsics.pointers import call


def proposal_segments(args: Arguments, item: int, scratch: Pointer) -> None:
    number = args.segments[item].chain
    chain = args.chains[number]
    proposal = args.proposals[number]
    if has_task(chain, proposal, item - chain.first_segment):
        do_task(args, chain, proposal, item - chain.first_segment, scratch)


@inlined
def has_task(chain: Record, proposal: Record, index: int) -> bool:
    """The segments that are dealt together lie halfway between those dealt before, so no two are neighbours."""
    if proposal.task != DEAL:
        return proposal.task != NOTHING
    distance = distance_from_anchor(chain, proposal, index)
    return distance & -distance == proposal.stride


@jitted
def do_task(args: Arguments, chain: Record, proposal: Record, index: int, scratch: Pointer) -> None:
    segment = args.segments[chain.first_segment + index]
    path = args.paths + (chain.path + segment.start)
    steps = segment.stop - segment.start
    if proposal.task == DEAL:
        deal_segment(args, chain, proposal, index, scratch)
    elif proposal.task == EXPAND:
        for side in range(2):
            label = proposal.second if side else proposal.first
            call(args.expand_state, (args, chain.first_segment + index, label, chain.k_plus + 1 + side, scratch))
    elif proposal.task == FIND:
        label = proposal.first if is_split(chain, proposal) else proposal.second
        members = 0
        for step in range(steps):
            members += path[step] == label
        segment.members = members
    else:
        whole = min(proposal.first, proposal.second)
        gone = max(proposal.first, proposal.second)
        last = proposal.last
        for step in range(steps):
            path[step] = whole if path[step] == gone else gone if path[step] == last else path[step]
