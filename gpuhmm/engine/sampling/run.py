"""Take series through the stages, each at its own, and let each go once it has converged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gpuhmm import backends
from gpuhmm.backends import Backend
from gpuhmm.backends.layout import DRAW
from gpuhmm.data.dataset import ranges
from gpuhmm.effects import SD, by_name, units_of
from gpuhmm.engine.sampling.chain_state import ChainState
from gpuhmm.engine.sampling.draws import Draws
from gpuhmm.engine.sampling.epoch import Epoch
from gpuhmm.engine.sampling.lockstep import Pause
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.pilot import start_chains
from gpuhmm.engine.sampling.recorder import schedules
from gpuhmm.models.model import Merging
from gpuhmm.progress import Report
from gpuhmm.regimes import Hierarchy, Subject, find_regimes
from gpuhmm.results.convergence import EXACT, OF_REGIMES, assess, assess_regimes, has_converged
from gpuhmm.results.parameters import Parameters
from gpuhmm.settings import Stage
from gpuhmm.variables import Arrays

INTERRUPTED = "the run was interrupted before it had its draws"
WARM_SWEEPS = 100
Chains = TypeVar("Chains", ChainState, ParameterDraws)  # the first array of each has the chains' numbers


class Run:
    """A running member is in the stage after the last that it completed."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self._chains = len(piece.chains)
        self.members, self.unfit = piece.members()
        self.places = np.array([member.index for member in self.members], np.int64)  # of the members in the piece
        self.series = piece.series[self.places]  # their places in the job
        self.draws = Draws.blank(piece.settings.stages(), len(self.members), self._chains)
        self.backends: set[str] = set()
        self._backend: Backend | None = None  # the latest
        everyone = np.arange(len(self.members))
        self.draws.completed[:] = [member.warm.stages if member.warm else 0 for member in self.members]
        self.begin(everyone, [self._unstarted(everyone)])

    @staticmethod
    def abandoned(piece: Piece, stages: list[Stage]) -> "Run":
        """A run with no draws, whose arrays have the shape that these stages give."""
        run = Run(piece)
        run.draws = Draws.blank(stages, len(run.members), len(piece.chains))
        run.draws.failures = dict.fromkeys(range(len(run.members)), INTERRUPTED)
        return run

    @property
    def finished(self) -> bool:
        return not len(self.epoch.running)

    @property
    def unfinished_series(self) -> np.ndarray:
        return self.series[self.epoch.running]

    def work_left(self) -> int:
        """The steps that are left to sample before each running member ends its stage."""
        total = 0
        for part in self.epoch.chain_state:
            owners = self.epoch.owners(part)
            total += int(self.epoch.steps[owners] @ (self.stage_ends(owners) - part.chains["sweeps"]))
        return total

    def begin(self, running: np.ndarray, chain_state: list[ChainState], until: np.ndarray | None = None) -> None:
        """Start an epoch, which by default lasts until the first of these members ends its stage."""
        chain_state = [part for part in chain_state if len(part.chains)]
        draws = self.draws
        if until is None:
            sweeps = np.zeros(len(self.members), np.int64)
            for part in chain_state:
                sweeps[part.chains["chain"] // self._chains] = part.chains["sweeps"]
            left = self.stage_ends(running) - sweeps[running]
            until = sweeps[running] + left.min(initial=draws.stages[-1].draws[-1])
        schedule = schedules(draws.stages)[draws.completed[running]]
        trace = np.zeros((len(draws.trace), len(running) * self._chains), DRAW)
        self.epoch = Epoch(self.piece, self.members, draws.failures, running, schedule, until, trace, chain_state)

    def advance(self, backend: Backend, report: Report, pause: Pause) -> bool:
        """Sample to the next check, unless paused. Returns whether it got there."""
        self.backends.add(backend.name)
        self._backend = backend
        if not (start_chains(self.epoch, backend, pause) and self.epoch.advance(backend, report, pause)):
            return False
        before = len(self.epoch.running)
        work = self.work_left()
        self._check()
        report(planned=self.work_left() - work, chains=(before - len(self.epoch.running)) * self._chains)
        return True

    def finish(self, backend: Backend, report: Report, pause: Pause) -> None:
        """Sample until the run is finished or paused."""
        while self.advance(backend, report, pause) and not self.finished:
            pass

    def carried_into(self, piece: Piece) -> "Run":
        """A run of another piece, which goes on with the series that the two share.

        It may have new series only at a check.
        """
        versions = {"gpuhmm_version": self.piece.attributes["gpuhmm_version"]}
        run = Run(replace(piece, attributes=piece.attributes | versions))
        _, old, new = np.intersect1d(self.series, run.series, return_indices=True)
        renumbered = np.full(len(self.members), -1)
        renumbered[old] = new
        run.backends = self.backends
        run.draws.take_over(self.draws, old, new)
        fresh = np.setdiff1d(np.arange(len(run.members)), new)
        staying = renumbered[self.epoch.running] >= 0
        carried = renumbered[self.epoch.running[staying]]
        running = np.union1d(carried, fresh)
        chain_state = [self._renumber(part, renumbered) for part in self.epoch.chain_state]
        run.begin(running, [run._unstarted(fresh), *chain_state], None if len(fresh) else self.epoch.until[staying])
        run._trace()[:, np.searchsorted(running, carried)] = self._trace()[:, staying]
        run.draws.parameter_draws = self._renumber(self.draws.parameter_draws, renumbered)
        run.epoch.parameter_draws = [self._renumber(part, renumbered) for part in self.epoch.parameter_draws]
        return run

    def cut_short(self, whole_stages: bool) -> None:
        """Settle for each member's last completed stage, or if there is none, for the draws of the furthest chains.

        With `whole_stages` those must be a whole stage's, to match the results that are already stored.
        """
        epoch = self.epoch
        draws = self.draws
        stage = draws.stages[0]
        if not (whole_stages or draws.completed.any()):
            reached = max(int(part.chains["sweeps"][0]) for part in epoch.chain_state)
            if reached >= stage.draws[0]:
                stage = Stage(*(range(sweeps.start, reached + 1, sweeps.step) for sweeps in stage))
            draws.stages = [stage]
            epoch.trace = epoch.trace[: len(stage.draws)]
            draws.trace = draws.trace[: len(stage.draws)]
        first = draws.completed == 0
        for part in epoch.chain_state:
            owners = epoch.owners(part)
            epoch.fail(owners[first[owners] & (part.chains["sweeps"] < stage.draws[-1])], INTERRUPTED)
        self._complete(first[epoch.running])
        self.begin(epoch.running[:0], [])

    def _check(self) -> None:
        """Assess the members that have ended a stage, and begin the next epoch with those that go on."""
        epoch = self.epoch
        draws = self.draws
        due = epoch.until == self.stage_ends(epoch.running)
        trace = self._trace()
        self._complete(due)
        finite = np.isfinite(trace["log_likelihood"]).all(axis=(0, 2))
        staying = ~due | (finite & ~has_converged(draws.assessment[epoch.running]))
        staying &= (draws.completed[epoch.running] < len(draws.stages)) & ~np.isin(epoch.running, list(draws.failures))
        running = epoch.running[staying]
        self.begin(running, [part.select(np.isin(epoch.owners(part), running)) for part in epoch.chain_state])
        parameter_draws = ParameterDraws.join(epoch.parameter_draws if len(running) else [])
        mid_stage = np.isin(parameter_draws.draws["chain"] // self._chains, epoch.running[staying & ~due])
        self.epoch.parameter_draws = [parameter_draws.select(mid_stage)]
        self._trace()[:] = trace[:, staying]
        for count in np.unique(draws.completed[epoch.running[staying & due]]):  # the next stage keeps some draws
            earlier = draws.stages[count - 1].draws
            later = draws.stages[count].draws
            rows = np.array([earlier.index(sweep) for sweep in later if sweep in earlier])
            places = np.flatnonzero(due[staying] & (draws.completed[running] == count))
            self._trace()[: len(rows), places] = self._trace()[rows[:, None], places]

    def _complete(self, due: np.ndarray) -> None:
        """Make the epoch's draws of these running members their own, and assess them."""
        draws = self.draws
        members = self.epoch.running[due]
        if len(members) == len(self.members):
            draws.trace = trace = self._trace()
        else:
            draws.trace[:, members] = trace = self._trace()[:, due]
        draws.completed[members] += 1
        draws.add_parameters(self.epoch.parameter_draws)
        if (sound := ~np.isin(members, list(draws.failures))).any():
            self.assess(members[sound], trace if sound.all() else trace[:, sound])

    def assess(self, members: np.ndarray, trace: np.ndarray) -> None:
        if self.piece.is_given:
            self.draws.assessment[members] = EXACT
            return
        offsets = np.array([self.members[member].encoded.log_offset for member in members])
        k_plus, likelihood = (trace[name].transpose(1, 2, 0).copy() for name in ("k_plus", "log_likelihood"))
        likelihood += offsets[:, None, None]
        self.draws.assessment[members] = assess(k_plus, likelihood)
        self.find_regimes(members)

    def find_regimes(self, members: np.ndarray) -> None:
        """Merge the states of these members' parameter draws, and assess the regimes."""
        if rule := self.piece.model.merging():
            for number, found in self.hierarchies(members, rule):
                self.draws.regimes[number] = found.regimes
                figures = assess_regimes(found.regimes, found.k.reshape(self._chains, -1))
                self.draws.assessment[list(OF_REGIMES)][number] = figures

    def hierarchies(self, members: np.ndarray, rule: Merging) -> Iterator[tuple[int, Hierarchy]]:
        """For those of these members that have parameter draws, a family at a time."""
        draws = dict(zip(members.tolist(), self.draws.parameter_draws.by_member(members, self._chains), strict=True))
        by_family = defaultdict(list)
        for number in (number for number, own in draws.items() if len(own.draws)):
            by_family[self.piece.families[self.members[number].choice]].append(number)
        backend = self._backend or backends.choose("cpu")
        for family, numbers in by_family.items():
            subjects = (self.subject(number, draws[number]) for number in numbers)
            yield from zip(numbers, find_regimes(backend, family, subjects, rule), strict=True)

    def subject(self, number: int, own: ParameterDraws) -> Subject:
        member = self.members[number]
        encoder = self.piece.encoders[member.choice]
        return Subject.of(encoder, member.encoded, member.lengths, self.parameters_of(number, own), member.priors)

    def parameters_of(self, number: int, own: ParameterDraws) -> Parameters:
        """A member's draws, in the data's units."""
        k = own.draws["k"]
        count = self.piece.family.parameter_count
        sweeps = self.draws.stages[self.draws.completed[number] - 1].draws
        rows = (own.draws["sweep"] - sweeps.start) // sweeps.step
        trace = self.draws.trace[rows, number, own.draws["chain"] % self._chains]
        transitions = own.transitions(count) if self.piece.model.ordered else None
        states = self.piece.states_of(self.members[number], own.parameters(count))
        concentrations = {name: trace[name] for name in self.piece.model.concentrations}
        likelihoods = trace["log_likelihood"]
        found = Parameters(k, likelihoods, own.occupancy(count), own.start(count), transitions, states, concentrations)
        return replace(found, effects=self.effects_of(number, own))

    def effects_of(self, number: int, own: ParameterDraws) -> Arrays:
        """As `Parameters` has them."""
        member = self.members[number]
        if not (effects := self.piece.encoders[member.choice].effects):
            return {}
        tables = own.effects(self.piece.family.parameter_count, self.piece.model.ordered)
        tables = tables.reshape(len(tables), -1, len(effects)) * units_of(effects, member.priors)
        named = by_name(effects, tables, len(self.piece.dataset.columns))
        return {name: own[:, 1:] for name, own in named.items()} | {name + SD: own[:, 0] for name, own in named.items()}

    def _trace(self) -> np.ndarray:
        """The epoch's trace, as [draw, running member, chain]."""
        return self.epoch.trace.reshape(len(self.epoch.trace), len(self.epoch.running), self._chains)

    def stage_ends(self, members: np.ndarray) -> np.ndarray:
        ends = np.array([stage.draws[-1] for stage in self.draws.stages])
        return ends.take(self.draws.completed[members], mode="clip")

    def _unstarted(self, members: np.ndarray) -> ChainState:
        """A member that has been through some stages begins a little before the next one's draws."""
        chains = ChainState.unstarted(ranges(members * self._chains, np.full(len(members), self._chains)))
        firsts = np.array([0, *(stage.draws[0] - WARM_SWEEPS for stage in self.draws.stages[1:])])
        chains.chains["sweeps"] = np.repeat(firsts[self.draws.completed[members]], self._chains)
        return chains

    def _renumber(self, part: Chains, members: np.ndarray) -> Chains:
        """`members` has each member's new number, or −1 to leave it out."""
        part = part.select(members[part[0]["chain"] // self._chains] >= 0)
        owners, chains = np.divmod(part[0]["chain"], self._chains)
        part[0]["chain"] = members[owners] * self._chains + chains
        return part
