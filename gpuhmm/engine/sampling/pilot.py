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
from gpuhmm.engine.sampling.epoch import Epoch
from gpuhmm.engine.sampling.lockstep import Pause
from gpuhmm.engine.sampling.recorder import schedules
from gpuhmm.engine.sampling.start import first_paths
from gpuhmm.settings import Stage

LEAST_STEPS = 2048  # a series with more gets a pilot
WINDOWS, WINDOW = 8, 64  # evenly spread, and the steps of each
SWEEPS = 300
CHUNK, SEQUENCE_COST, PILOT_COST = 30_000_000, 32, 30_000  # in steps: a chunk takes a few seconds, and bounded memory


class _Pilot(Epoch):
    def batch(self, chain_state: ChainState) -> Batch:
        """A chain's pilot is that of its starting group."""
        return Batch(self.members, self.owners(chain_state), _groups(self, chain_state), self.piece.settings.seed)


def start_chains(epoch: Epoch, backend: Backend, pause: Pause) -> bool:
    """Give new chains their first paths, a chunk at a time. Returns whether all have them, unless paused."""
    while places := [place for place, part in enumerate(epoch.chain_state) if not part.started]:
        waiting = epoch.chain_state[places[0]]
        owners, members = epoch.owners(waiting), epoch.members
        long = (
            np.array([one.encoded.splittable and not one.warm for one in members])
            & (epoch.steps > LEAST_STEPS)
            & (epoch.piece.model.splits_and_merges() and epoch.piece.model.transitions.is_plain)
        )
        costs = epoch.steps + SEQUENCE_COST * np.array([len(one.lengths) for one in members]) + PILOT_COST * long
        alike = epoch.like_the_first(waiting)
        chosen = alike & (np.cumsum(costs[owners] * alike) - costs[owners[0]] < CHUNK)
        plain, piloted = waiting.select(chosen & ~long[owners]), waiting.select(chosen & long[owners])
        parts = [*_settled(epoch, plain, backend), _piloted(epoch, piloted, backend), waiting.select(~chosen)]
        epoch.chain_state[places[0] : places[0] + 1] = [part for part in parts if len(part.chains)]
        if not chosen.all() and pause():
            return False
    return True


def _groups(epoch: Epoch, chain_state: ChainState) -> np.ndarray:
    return (epoch.piece.chains.start + chain_state.chains["chain"] % len(epoch.piece.chains)) % START_GROUPS


def _clustered(epoch: Epoch, chains: ChainState) -> ChainState:
    if not len(chains.chains):
        return chains
    return first_paths(epoch.batch(chains), epoch.piece.model, chains.chains["chain"]).widened(
        epoch.piece.family.parameter_count
    )


def _settled(epoch: Epoch, chains: ChainState, backend: Backend) -> list[ChainState]:
    """Chains that go on from a finished stage have no settling of their own, so they make a sweep with it first."""
    started = _clustered(epoch, chains)
    if not chains.chains["sweeps"].any():
        return [started]
    running, never = np.unique(epoch.owners(chains)), range(SWEEPS + 1, SWEEPS + 2)
    schedule, trace = schedules([Stage(never, never)] * len(running)), np.zeros((1, len(chains.chains)), DRAW)
    first = Epoch(
        epoch.piece, epoch.members, epoch.failures, running, schedule, np.ones(len(running), int), trace, [started]
    )
    first.advance(backend, lambda **progress: None, lambda: False)
    for part in first.chain_state:
        part.chains["sweeps"] = chains.chains["sweeps"][np.searchsorted(chains.chains["chain"], part.chains["chain"])]
    return first.chain_state


def _piloted(epoch: Epoch, chains: ChainState, backend: Backend) -> ChainState:
    """Less those of any series that fails in its pilot."""
    owners = epoch.owners(chains)
    running, never = np.unique(owners), range(SWEEPS + 1, SWEEPS + 2)
    members = list(epoch.members)
    for member in running:
        members[member] = _sample_of(members[member])
    _, firsts, copies = np.unique(
        owners * START_GROUPS + _groups(epoch, chains), return_index=True, return_inverse=True
    )
    schedule, trace = schedules([Stage(never, never)] * len(running)), np.zeros((1, len(firsts)), DRAW)
    pilot = _Pilot(epoch.piece, members, epoch.failures, running, schedule, np.full(len(running), SWEEPS), trace, [])
    pilot.chain_state = [_clustered(pilot, chains.select(firsts))][: len(firsts)]
    pilot.advance(backend, lambda **progress: None, lambda: False)
    if not (sound := ~np.isin(owners, list(epoch.failures))).any():
        return chains.select(sound)
    ended = ChainState.join(pilot.chain_state)
    order = np.argsort(ended.chains["chain"])
    copied = ended.select(
        order[np.searchsorted(ended.chains["chain"], chains.chains["chain"][firsts[copies[sound]]], sorter=order)]
    )
    copied.chains["chain"] = chains.chains["chain"][sound]
    return _spread(epoch, copied)


def _sampled_steps(member: Member) -> np.ndarray:
    """Windows of the observed steps. They ignore gaps and the ends of sequences, as this is only a start."""
    observed = np.flatnonzero(~np.isnan(member.encoded.features).all(axis=1))
    if len(observed) <= WINDOWS * WINDOW:
        observed = np.arange(len(member.encoded.features))
    return observed[ranges(np.linspace(0, len(observed) - WINDOW, WINDOWS).astype(int), np.full(WINDOWS, WINDOW))]


def _sample_of(member: Member) -> Member:
    """Its name gives it random numbers of its own."""
    steps, encoded = _sampled_steps(member), member.encoded
    sample = replace(encoded, features=encoded.features[steps], positions=encoded.positions[steps])
    return replace(member, name=f"{member.name}\0pilot", lengths=np.full(WINDOWS, WINDOW), encoded=sample)


def _spread(epoch: Epoch, piloted: ChainState) -> ChainState:
    """With paths through the whole series, which have states only in the windows."""
    batch, chains = epoch.batch(piloted), piloted.chains.copy()
    firsts = starts_of(np.array([len(member.encoded.features) for member in batch.members]))
    rows = batch.places[firsts[:, None] + np.array([_sampled_steps(member) for member in batch.members])]
    places = rows[batch.chains["series"]] + (batch.chains["path"] - batch.chains["values"])[:, None]
    paths = np.full(batch.chains["span"].sum(dtype=np.int64), PADDING, np.int16)
    paths[places.ravel()] = piloted.paths[piloted.paths != PADDING]
    chains["span"], chains["sweeps"] = batch.chains["span"], 0
    return piloted._replace(chains=chains, paths=paths)
