"""Start an epoch's new chains from k-means, and those of a long series then from a pilot run on a sample of it.

k-means with too many clusters slices a regime into parts. Their merges are refused while the other parts stay, and the
parts drift together the more slowly the more points they have. On a sample they are soon gone. The first sweep over
the whole series then fills in the path between the sample's windows, and splits find any regime that the sample missed.
"""

from dataclasses import replace

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import DRAW, PADDING, START_GROUPS
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.engine.sampling.chain_state import ChainState
from gpuhmm.engine.sampling.effects import lined_up, starting_effects
from gpuhmm.engine.sampling.epoch import Epoch
from gpuhmm.engine.sampling.lockstep import Pause
from gpuhmm.engine.sampling.numbering import renumbering
from gpuhmm.engine.sampling.recorder import schedules
from gpuhmm.engine.sampling.start import first_paths
from gpuhmm.settings import Stage

LEAST_STEPS = 2048  # a series with more gets a pilot
WINDOWS = 8  # spread evenly over the series
WINDOW = 64  # steps
SWEEPS = 300
CHUNK = 30_000_000  # steps, which take a few seconds and bounded memory
SEQUENCE_COST = 32  # in steps
PILOT_COST = 30_000  # in steps


class _Pilot(Epoch):
    def batch(self, chain_state: ChainState) -> Batch:
        """A chain's pilot is that of its starting group."""
        groups = self.own_numbers(chain_state) % START_GROUPS
        return Batch(self.members, self.owners(chain_state), groups, self.piece.settings.seed)


def start_chains(epoch: Epoch, backend: Backend, pause: Pause) -> bool:
    """Give new chains their first paths, a chunk at a time. Returns whether all have them, unless paused."""
    model = epoch.piece.model
    long = np.array([one.encoded.splittable and not one.warm for one in epoch.members], bool)
    long &= (epoch.steps > LEAST_STEPS) & (model.splits_and_merges() and model.transitions.is_plain)
    costs = epoch.steps + SEQUENCE_COST * np.array([len(one.lengths) for one in epoch.members]) + PILOT_COST * long
    while places := [place for place, part in enumerate(epoch.chain_state) if not part.started]:
        waiting = epoch.chain_state[places[0]]
        owners = epoch.owners(waiting)
        alike = epoch.like_the_first(waiting)
        chosen = alike & (np.cumsum(costs[owners] * alike) - costs[owners[0]] < CHUNK)
        plain = waiting.select(chosen & ~long[owners])
        piloted = waiting.select(chosen & long[owners])
        parts = [*_settled(epoch, plain, backend), _piloted(epoch, piloted, backend), waiting.select(~chosen)]
        epoch.chain_state[places[0] : places[0] + 1] = [part for part in parts if len(part.chains)]
        if not chosen.all() and pause():
            return False
    return True


def _clustered(epoch: Epoch, chains: ChainState, backend: Backend) -> ChainState:
    piece = epoch.piece
    batch = epoch.batch(chains)
    numbers = {}
    cold = [member for member in batch.members if not member.warm]
    if cold and piece.model.transitions.given.of_family and not piece.is_given:
        workspace = backend.open(piece.families[cold[0].choice], False)
        numbers = renumbering(workspace, cold, piece.model, piece.settings.seed)
    started = first_paths(batch, piece.model, chains.chains["chain"], piece.is_given, numbers)
    return started.widened(epoch.piece.family.parameter_count, epoch.piece.most_columns)


def _unrecorded(
    kind: type[Epoch], epoch: Epoch, members: list[Member], chains: ChainState, sweeps: int, backend: Backend
) -> list[ChainState]:
    """Start these chains from k-means, and make so many sweeps without recording a draw."""
    running = np.unique(epoch.owners(chains))
    never = range(SWEEPS + 1, SWEEPS + 2)
    schedule = schedules([Stage(never, never)] * len(running))
    trace = np.zeros((1, len(chains.chains)), DRAW)
    short = kind(epoch.piece, members, epoch.failures, running, schedule, np.full(len(running), sweeps), trace, [])
    short.chain_state = [_clustered(short, chains, backend)]
    short.advance(backend, lambda **progress: None, lambda: False)
    return short.chain_state


def _settled(epoch: Epoch, chains: ChainState, backend: Backend) -> list[ChainState]:
    """Chains that go on from a finished stage have no settling of their own, so they make a sweep with it first."""
    if not len(chains.chains):
        return []
    if not chains.chains["sweeps"].any():
        return [_clustered(epoch, chains, backend)]
    parts = _unrecorded(Epoch, epoch, epoch.members, chains, 1, backend)
    for part in parts:
        part.chains["sweeps"] = chains.chains["sweeps"][np.searchsorted(chains.chains["chain"], part.chains["chain"])]
    return parts


def _piloted(epoch: Epoch, chains: ChainState, backend: Backend) -> ChainState:
    """The chains as their pilots leave them, without those of any series that fails in its pilot."""
    if not len(chains.chains):
        return chains
    owners = epoch.owners(chains)
    members = list(epoch.members)
    for member in np.unique(owners):
        members[member] = _sample_of(lined_up(members[member]))
    groups = owners * START_GROUPS + epoch.own_numbers(chains) % START_GROUPS
    _, firsts, copies = np.unique(groups, return_index=True, return_inverse=True)
    parts = _unrecorded(_Pilot, epoch, members, chains.select(firsts), SWEEPS, backend)
    if not (sound := ~np.isin(owners, list(epoch.failures))).any():
        return chains.select(sound)
    ended = ChainState.join(parts)
    order = np.argsort(ended.chains["chain"])
    pilots = chains.chains["chain"][firsts[copies[sound]]]
    copied = ended.select(order[np.searchsorted(ended.chains["chain"], pilots, sorter=order)])
    copied.chains["chain"] = chains.chains["chain"][sound]
    return _spread(epoch, copied)


def _sampled_steps(member: Member) -> np.ndarray:
    """Windows of the observed steps. They ignore gaps and the ends of sequences, as this is only a start."""
    observed = np.flatnonzero(~np.isnan(member.encoded.features).all(axis=1))
    if len(observed) <= WINDOWS * WINDOW:
        observed = np.arange(len(member.encoded.features))
    return observed[ranges(np.linspace(0, len(observed) - WINDOW, WINDOWS).astype(int), np.full(WINDOWS, WINDOW))]


def _sample_of(member: Member) -> Member:
    """The member cut down to its windows. A new name gives it random numbers of its own."""
    steps = _sampled_steps(member)
    encoded = member.encoded
    sample = replace(encoded, features=encoded.features[steps], positions=encoded.positions[steps])
    return replace(member, name=f"{member.name}\0pilot", lengths=np.full(WINDOWS, WINDOW), encoded=sample)


def _spread(epoch: Epoch, piloted: ChainState) -> ChainState:
    """The chains with paths through the whole series, which have states only in the windows."""
    batch = epoch.batch(piloted)
    chains = piloted.chains.copy()
    firsts = starts_of(np.array([len(member.encoded.features) for member in batch.members]))
    rows = batch.places[firsts[:, None] + np.array([_sampled_steps(member) for member in batch.members])]
    places = rows[batch.chains["series"]] + (batch.chains["path"] - batch.chains["values"])[:, None]
    paths = np.full(batch.chains["span"].sum(dtype=np.int64), PADDING, np.int16)
    paths[places.ravel()] = piloted.paths[piloted.paths != PADDING]
    chains["span"] = batch.chains["span"]
    chains["sweeps"] = 0
    return piloted._replace(chains=chains, paths=paths).with_effects(starting_effects(batch))
