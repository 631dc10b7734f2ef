"""Start a leg's new chains from k-means, and those of a long series then from a pilot run on a sample of it.

k-means with too many clusters slices a regime into parts. Their merges are refused while the other parts stay, and the
parts drift together the more slowly the more points they have. On a sample they are soon gone. The first sweep over
the whole series then fills in the path between the sample's windows, and splits find any regime that the sample missed.
"""

from dataclasses import replace

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import DRAW, PADDING, START_GROUPS
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.engine.batch import Batch, Member
from gpuhmm.engine.leg import Leg, Pause
from gpuhmm.engine.parked import Parked
from gpuhmm.engine.recorder import schedules
from gpuhmm.engine.settings import Stage
from gpuhmm.engine.start import first_paths

LEAST_STEPS = 2048  # a series with more gets a pilot
WINDOWS, WINDOW = 8, 64  # evenly spread, and the steps of each
SWEEPS = 300
CHUNK, SEQUENCE_COST, PILOT_COST = 30_000_000, 32, 30_000  # in steps: a chunk takes a few seconds, and bounded memory


class _Pilot(Leg):
    def batch(self, parked: Parked) -> Batch:
        """A chain's pilot is that of its starting group."""
        return Batch(self.members, self.owners(parked), _groups(self, parked), self.piece.settings.seed)


def start_chains(leg: Leg, backend: Backend, pause: Pause) -> bool:
    """Give the leg's new chains their first paths, a chunk at a time. Returns whether all have them, unless paused."""
    while places := [place for place, part in enumerate(leg.parked) if not part.started]:
        waiting = leg.parked[places[0]]
        owners, members = leg.owners(waiting), leg.members
        long = (
            np.array([one.encoded.collapsible for one in members])
            & (leg.steps > LEAST_STEPS)
            & leg.piece.model.has_moves()
        )
        costs = leg.steps + SEQUENCE_COST * np.array([len(one.lengths) for one in members]) + PILOT_COST * long
        chosen = np.cumsum(costs[owners]) - costs[owners[0]] < CHUNK
        plain, piloted = waiting.select(chosen & ~long[owners]), waiting.select(chosen & long[owners])
        parts = [_clustered(leg, plain), _piloted(leg, piloted, backend), waiting.select(~chosen)]
        leg.parked[places[0] : places[0] + 1] = [part for part in parts if len(part.chains)]
        if not chosen.all() and pause():
            return False
    return True


def _groups(leg: Leg, parked: Parked) -> np.ndarray:
    return (leg.piece.chains.start + parked.chains["chain"] % len(leg.piece.chains)) % START_GROUPS


def _clustered(leg: Leg, chains: Parked) -> Parked:
    return first_paths(leg.batch(chains), leg.piece.model, chains.chains["chain"]) if len(chains.chains) else chains


def _piloted(leg: Leg, chains: Parked, backend: Backend) -> Parked:
    """Less those of any series that fails in its pilot."""
    owners = leg.owners(chains)
    running, never = np.unique(owners), range(SWEEPS + 1, SWEEPS + 2)
    members = list(leg.members)
    for member in running:
        members[member] = _sample_of(members[member])
    _, firsts, copies = np.unique(owners * START_GROUPS + _groups(leg, chains), return_index=True, return_inverse=True)
    schedule, trace = schedules([Stage(never, never)] * len(running)), np.zeros((1, len(firsts)), DRAW)
    pilot = _Pilot(leg.piece, members, leg.failures, running, schedule, np.full(len(running), SWEEPS), trace, [])
    pilot.parked = [_clustered(pilot, chains.select(firsts))][: len(firsts)]
    pilot.advance(backend, lambda **progress: None, lambda: False)
    if not (sound := ~np.isin(owners, list(leg.failures))).any():
        return chains.select(sound)
    ended = Parked.join(pilot.parked)
    order = np.argsort(ended.chains["chain"])
    copied = ended.select(
        order[np.searchsorted(ended.chains["chain"], chains.chains["chain"][firsts[copies[sound]]], sorter=order)]
    )
    copied.chains["chain"] = chains.chains["chain"][sound]
    return _spread(leg, copied)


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
    return Member(member.index, f"{member.name}\0pilot", np.full(WINDOWS, WINDOW), sample)


def _spread(leg: Leg, piloted: Parked) -> Parked:
    """With paths through the whole series, which have states only in the windows."""
    batch, chains = leg.batch(piloted), piloted.chains.copy()
    firsts = starts_of(np.array([len(member.encoded.features) for member in batch.members]))
    rows = batch.places[firsts[:, None] + np.array([_sampled_steps(member) for member in batch.members])]
    places = rows[batch.chains["series"]] + (batch.chains["path"] - batch.chains["values"])[:, None]
    paths = np.full(batch.chains["span"].sum(dtype=np.int64), PADDING, np.int16)
    paths[places.ravel()] = piloted.paths[piloted.paths != PADDING]
    chains["span"], chains["sweeps"] = batch.chains["span"], 0
    return piloted._replace(chains=chains, paths=paths)
