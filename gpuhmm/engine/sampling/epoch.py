"""Sampling from one check to the next, in batches that fit the memory."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import MAX_STATES, SETTLING_DRAWS
from gpuhmm.backends.ops import Workspace
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.engine.sampling.chain_state import ChainState, read_chain_state
from gpuhmm.engine.sampling.memory import chains_that_fit
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.recorder import Recorder
from gpuhmm.engine.sampling.scheduler import Scheduler
from gpuhmm.engine.sampling.start import start
from gpuhmm.progress import Report

OVERFLOW = f"the slices needed more than {MAX_STATES:,} states; lower gamma, or give it a tighter prior"
TOO_LARGE = "one chain of it needs more memory than the run may use; raise memory, and add --force"
MOST_PASSES, PATIENCE = 64, 0.25  # between two looks at the chains: sweeps, and seconds if the backend allows
Pause = Callable[[], bool]  # asked after each look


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
        self._choices = np.unique([member.choice for member in self.members], return_inverse=True)[1]

    def owners(self, chain_state: ChainState) -> np.ndarray:
        return chain_state.chains["chain"] // len(self.piece.chains)

    def like_the_first(self, chain_state: ChainState) -> np.ndarray:
        """Which chains have the first's family, and so can share its batch."""
        choices = self._choices[self.owners(chain_state)]
        return choices == choices[0]

    def sweeps_left(self, chain_state: ChainState) -> int:
        first = chain_state.chains[0]
        return int(
            self.until[np.searchsorted(self.running, first["chain"] // len(self.piece.chains))] - first["sweeps"]
        )

    def fail(self, members: np.ndarray, reason: str) -> None:
        for member in np.unique(members).tolist():
            self.failures.setdefault(member, reason)

    def advance(self, backend: Backend, report: Report, pause: Pause) -> bool:
        """Returns whether it reached its end. Its chains must be started, and those with sweeps left come first."""
        self.chain_state = [ChainState.join(list(level)) for _, level in groupby(self.chain_state, self.sweeps_left)]
        while self.chain_state and self.sweeps_left(self.chain_state[0]):
            swept, waiting = self._take_batch(backend, self.chain_state[0], report, pause)
            paused = len(swept.chains) > 0 and self.sweeps_left(swept) > 0
            parts = [swept, waiting, *self.chain_state[1:]] if paused else [waiting, *self.chain_state[1:], swept]
            self.chain_state = [part for part in parts if len(part.chains)]
            if paused:
                return False
        return True

    def batch(self, chain_state: ChainState) -> Batch:
        chains, numbers = self.piece.chains, chain_state.chains["chain"]
        seed, cut = (
            self.piece.settings.seed,
            self.piece.sampler_version > 1,
        )  # or a trace would change its meaning midway
        return Batch(self.members, self.owners(chain_state), chains.start + numbers % len(chains), seed, cut)

    def _take_batch(
        self, backend: Backend, waiting: ChainState, report: Report, pause: Pause
    ) -> tuple[ChainState, ChainState]:
        """Returns the chains that it swept, and those still waiting. Out of memory, it sweeps none."""
        owners, alike = self.owners(waiting), np.flatnonzero(self.like_the_first(waiting))
        workspace = backend.open(self.piece.families[self.members[owners[0]].choice], self.piece.model.sliced)
        most = min(
            self._most_chains,
            chains_that_fit(workspace, self.steps[owners[alike]], owners[alike], waiting.chains["k"][alike]),
        )
        size = -(-len(alike) // -(-len(alike) // most))  # even batches
        chosen = np.isin(np.arange(len(owners)), alike[:size])
        try:
            with workspace.active():
                swept = self._sweep(workspace, waiting.select(chosen), report, pause)
        except MemoryError:
            self._most_chains = (size + 1) // 2 if size > 1 else self.trace.shape[1]
            if size == 1:
                self.fail(owners[:1], TOO_LARGE)
            swept, chosen = waiting.select(np.zeros_like(chosen)), np.zeros_like(chosen)
        return swept, waiting.select(~chosen & ~np.isin(owners, list(self.failures)))

    def _sweep(self, workspace: Workspace, chain_state: ChainState, report: Report, pause: Pause) -> ChainState:
        chains, numbers, owners = self.piece.chains, chain_state.chains["chain"], self.owners(chain_state)
        scheduler = start(workspace, self.batch(chain_state), self.piece.model, chain_state)
        places = np.searchsorted(self.running, owners)
        scheduler.finish_at(SETTLING_DRAWS + self.until[places])
        columns = places * len(chains) + numbers % len(chains)
        recorder = Recorder(scheduler, self.schedule[places], numbers, self.trace, columns)
        self._sample(scheduler, recorder, self.steps[owners], report, pause)
        recorder.fetch()
        swept = read_chain_state(scheduler, numbers, scheduler.chains["sweep"] - SETTLING_DRAWS)
        count, wanted = workspace.family.parameter_count, self.piece.family.parameter_count
        self.parameter_draws += [part.widened(count, wanted) for part in recorder.parameter_draws]
        self.fail(owners[scheduler.overflowed], OVERFLOW)
        return swept.widened(wanted)

    def _sample(
        self, scheduler: Scheduler, recorder: Recorder, steps: np.ndarray, report: Report, pause: Pause
    ) -> None:
        ops, least, pausing = self.piece.model.sweep(), scheduler.workspace.least_passes, False
        pace = least
        while left := int(scheduler.sweeps_left.max()):
            before, began, passes = scheduler.chains["sweep"], time.monotonic(), recorder.make_room(min(left, pace))
            scheduler.sweep(ops, passes)
            in_time = PATIENCE * passes / max(time.monotonic() - began, 1e-9)
            pace = int(max(least, min(in_time, 2 * pace, MOST_PASSES)))
            report(done=int(steps @ (scheduler.chains["sweep"] - before)))
            if not pausing and (pausing := pause()):
                scheduler.finish_soon()
