"""Sampling from one check to the next, in batches that fit the memory."""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import MAX_STATES, SETTLING_DRAWS
from gpuhmm.backends.ops import Workspace
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.engine.sampling.chain_state import ChainState, read_chain_state
from gpuhmm.engine.sampling.lockstep import Loaded, Pause, sweep_together
from gpuhmm.engine.sampling.memory import memory_shares
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.recorder import Recorder
from gpuhmm.engine.sampling.start import start
from gpuhmm.progress import Report

OVERFLOW = f"the slices needed more than {MAX_STATES:,} states; lower gamma, or give it a tighter prior"
TOO_LARGE = "one chain of it needs more memory than the run may use; raise memory, and add --force"


@dataclass
class Epoch:
    """The running members all make the same number of sweeps, though they may be in different stages."""

    piece: Piece
    members: list[Member]
    failures: dict[int, str]  # the run's, by member
    running: np.ndarray  # members
    schedule: np.ndarray  # [running member]
    until: np.ndarray  # [running member]: its sweeps at the epoch's end
    trace: np.ndarray  # [draw, running chain]
    chain_state: list[ChainState]  # the chains of each have the same sweeps left
    parameter_draws: list[ParameterDraws] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.steps = np.array([len(member.encoded.features) for member in self.members])
        self._most_chains = self.trace.shape[1]  # in a batch
        self._together = True  # whether several families' batches may share the memory
        self._choices = np.unique([member.choice.batch_key() for member in self.members], return_inverse=True)[1]

    def owners(self, chain_state: ChainState) -> np.ndarray:
        return chain_state.chains["chain"] // len(self.piece.chains)

    def own_numbers(self, chain_state: ChainState) -> np.ndarray:
        """Each chain's number within its series."""
        return self.piece.chains.start + chain_state.chains["chain"] % len(self.piece.chains)

    def like_the_first(self, chain_state: ChainState) -> np.ndarray:
        """Which chains have the first's family, and so can share its batch."""
        choices = self._choices[self.owners(chain_state)]
        return choices == choices[0]

    def sweeps_left(self, chain_state: ChainState) -> int:
        first = chain_state.chains[0]
        place = np.searchsorted(self.running, first["chain"] // len(self.piece.chains))
        return int(self.until[place] - first["sweeps"])

    def fail(self, members: np.ndarray, reason: str) -> None:
        for member in np.unique(members).tolist():
            self.failures.setdefault(member, reason)

    def advance(self, backend: Backend, report: Report, pause: Pause) -> bool:
        """Returns whether it reached its end. Its chains must be started, and those with sweeps left come first."""
        self.chain_state = [ChainState.join(list(level)) for _, level in groupby(self.chain_state, self.sweeps_left)]
        while self.chain_state and self.sweeps_left(self.chain_state[0]):
            swept, waiting = self._take_batches(backend, self.chain_state[0], report, pause)
            paused = len(swept.chains) > 0 and self.sweeps_left(swept) > 0
            parts = [swept, waiting, *self.chain_state[1:]] if paused else [waiting, *self.chain_state[1:], swept]
            self.chain_state = [part for part in parts if len(part.chains)]
            if paused:
                return False
        return True

    def batch(self, chain_state: ChainState) -> Batch:
        own = self.own_numbers(chain_state)
        return Batch(self.members, self.owners(chain_state), own, self.piece.settings.seed, self.piece.is_cut)

    def _take_batches(
        self, backend: Backend, waiting: ChainState, report: Report, pause: Pause
    ) -> tuple[ChainState, ChainState]:
        """Returns the chains that it swept, and those still waiting. Out of memory, it sweeps none."""
        owners = self.owners(waiting)
        batches = self._choose_batches(backend, waiting)
        chosen = np.concatenate([chains for _, chains in batches])
        try:
            swept = self._sweep([(workspace, waiting.select(chains)) for workspace, chains in batches], report, pause)
        except MemoryError:
            if len(batches) > 1:
                self._together = False
            elif len(chosen) > 1:
                self._most_chains = (len(chosen) + 1) // 2
            else:
                self._most_chains = self.trace.shape[1]
                self.fail(owners[chosen], TOO_LARGE)
            chosen = chosen[:0]
            swept = waiting.select(chosen)
        staying = ~np.isin(np.arange(len(owners)), chosen) & ~np.isin(owners, list(self.failures))
        return swept, waiting.select(staying)

    def _choose_batches(self, backend: Backend, waiting: ChainState) -> list[tuple[Workspace, np.ndarray]]:
        """One batch for each family if they all fit in the memory, and otherwise as much as fits of the first."""
        owners = self.owners(waiting)
        choices = self._choices[owners]
        batches = []
        shares = []
        for choice in dict.fromkeys(choices.tolist()):
            chains = np.flatnonzero(choices == choice)
            family = self.piece.families[self.members[owners[chains[0]]].choice]
            workspace = backend.open(family, self.piece.model.sliced)
            batches.append((workspace, chains))
            own = owners[chains]
            shares.append(memory_shares(workspace, self.steps[own], own, waiting.chains["k"][chains]))
        total = sum(share.sum() for share in shares)
        if self._together and len(batches) > 1 and 0 < total <= 1:
            for (workspace, _), share in zip(batches, shares, strict=True):
                workspace.memory *= share.sum() / total
            return batches
        workspace, chains = batches[0]
        most = min(self._most_chains, max(1, int(np.searchsorted(np.cumsum(shares[0]), 1))))
        return [(workspace, np.array_split(chains, -(-len(chains) // most))[0])]

    def _sweep(self, batches: list[tuple[Workspace, ChainState]], report: Report, pause: Pause) -> ChainState:
        loaded = [self._load(*batch) for batch in batches]
        sweep_together(loaded, self.piece.model.sweep(), report, pause)
        wanted = self.piece.family.parameter_count
        swept = []
        drawn = []
        for (workspace, chain_state), (scheduler, recorder, _) in zip(batches, loaded, strict=True):
            sweeps = scheduler.chains["sweep"] - SETTLING_DRAWS
            ended = read_chain_state(scheduler, chain_state.chains["chain"], sweeps)
            swept.append(ended.widened(wanted, self.piece.most_columns))
            count = workspace.family.parameter_count
            drawn += [part.widened(count, wanted) for part in recorder.parameter_draws]
            self.fail(self.owners(chain_state)[scheduler.overflowed], OVERFLOW)
        joined = ChainState.join(swept)
        self.parameter_draws += drawn  # last, as all the batches are run again if memory runs out before this
        return joined

    def _load(self, workspace: Workspace, chain_state: ChainState) -> Loaded:
        chains = len(self.piece.chains)
        numbers = chain_state.chains["chain"]
        owners = self.owners(chain_state)
        scheduler = start(workspace, self.batch(chain_state), self.piece.model, chain_state)
        places = np.searchsorted(self.running, owners)
        scheduler.finish_at(SETTLING_DRAWS + self.until[places])
        recorder = Recorder(scheduler, self.schedule[places], numbers, self.trace, places * chains + numbers % chains)
        return Loaded(scheduler, recorder, self.steps[owners])
