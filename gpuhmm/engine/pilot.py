"""Start a long series' chains from a short run on a sample of it.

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
from gpuhmm.engine.leg import Leg
from gpuhmm.engine.parked import Parked
from gpuhmm.engine.recorder import schedules
from gpuhmm.engine.settings import Stage

LEAST_STEPS = 2048  # a series with more gets a pilot
WINDOWS, WINDOW = 8, 64  # evenly spread, and the steps of each
SWEEPS = 300


class _Pilot(Leg):
    def batch(self, parked: Parked) -> Batch:
        """Chains of one starting group have the same pilot."""
        chains = self.piece.chains
        numbers = (chains.start + parked.chains["chain"] % len(chains)) % START_GROUPS
        return Batch(self.members, self.owners(parked), numbers, self.piece.settings.seed)


def run_pilots(leg: Leg, unstarted: Parked, backend: Backend) -> list[Parked]:
    """The same chains, with those started that are long and can split and merge."""
    wanted = np.array([member.encoded.collapsible for member in leg.members]) & (leg.steps > LEAST_STEPS)
    chosen = wanted[leg.owners(unstarted)] & leg.piece.model.has_moves()
    if not chosen.any():
        return [unstarted]
    members = [_sample_of(member) if own else member for member, own in zip(leg.members, wanted, strict=True)]
    running, never = np.unique(leg.owners(unstarted)[chosen]), range(SWEEPS + 1, SWEEPS + 2)
    schedule, trace = schedules([Stage(never, never)] * len(running)), np.zeros((1, chosen.sum()), DRAW)
    until = np.full(len(running), SWEEPS)
    pilot = _Pilot(leg.piece, members, leg.failures, running, schedule, until, trace, [unstarted.select(chosen)])
    pilot.advance(backend, lambda **progress: None, lambda: False)
    parts = [unstarted.select(~chosen), *(_spread(leg, part) for part in pilot.parked)]
    return [part for part in parts if len(part.chains)]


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
