"""Try `auto`'s candidates for some series in short runs, and decide which goes on to convergence."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.data.covariates import STEP
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.windows import Windows
from gpuhmm.engine.sampling.decisions import Decision, resolved
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.models.model import Merging
from gpuhmm.progress import Report
from gpuhmm.ragged import in_batches
from gpuhmm.regimes import Hierarchy, Subject, spread_over
from gpuhmm.selection.candidates import rivals
from gpuhmm.selection.choice import Dynamics
from gpuhmm.selection.vote import Pilot, vote
from gpuhmm.settings import Settings

FIRST_LOOK = Settings(chains=2, warmup=100, draws=20, parameter_draws=2)  # at the first candidate alone
PILOT = Settings(chains=4, warmup=350, draws=150, parameter_draws=16)
PROBES = 401  # steps at which the candidates' regimes are compared
CPU_STEPS = 1 << 19  # of the series whose pilots run together, which takes a core about a minute
OWN_SEED = 1 << 62  # so that a pilot doesn't share the random numbers of the run that it decides on


class _Trial(Run):
    def assess(self, members: np.ndarray, trace: np.ndarray) -> None:
        """Nothing is asked of its convergence."""

    def subject(self, number: int, own: ParameterDraws) -> Subject:
        """With its probes at the same steps as every other candidate's."""
        member = self.members[number]
        series = self.piece.dataset.between(member.index, member.index + 1)
        count = PROBES if self.piece.settings.chains == PILOT.chains else 1
        steps = spread_over(np.flatnonzero(~np.isnan(series.values).all(axis=1)), count)
        probes = np.searchsorted(Windows(member.choice.width, series.lengths).lasts, steps)
        return super().subject(number, own)._replace(probes=probes)


def try_candidates(backend: Backend, piece: Piece, report: Report) -> Iterator[dict[str, Decision]]:
    """The decisions by name, some series at a time."""
    for series in piece.split_to_fit(piece.series, backend.piece_bytes):
        part = piece.part(series, piece.chains)
        firsts = dict(zip(part.dataset.names, part.decisions, strict=True))
        looked = _tried(part, firsts, FIRST_LOOK, backend, report)
        doubtful = {run.members[member].name for run, member, found in looked if not found.explains.any()}
        # Levels would explain a season too, with a state for each of its phases.
        doubtful |= {name for name, own in firsts.items() if STEP[1] in own.added}
        report(chains=len(series) - len(doubtful))
        yield {name: own for name, own in firsts.items() if name not in doubtful}
        most = CPU_STEPS if backend.name == "cpu" else math.inf
        each = zip(part.dataset.names, part.dataset.series_lengths / most, strict=True)
        for names in in_batches((name, share) for name, share in each if name in doubtful):
            own = {name: firsts[name] for name in names}
            yield own | _by_vote(part, own, backend, report)
            report(chains=len(names))


def _by_vote(piece: Piece, firsts: dict[str, Decision], backend: Backend, report: Report) -> dict[str, Decision]:
    rounds: dict[Dynamics, dict[str, Decision]] = {dynamics: {} for dynamics in Dynamics}
    for series in _only(piece, firsts).each_series():
        [name] = series.names
        for choice in rivals(piece.model.emission, series, firsts[name].choice, piece.model.transitions.is_plain):
            candidate = firsts[name]._replace(choice=choice, priors=None)
            candidate = resolved(candidate, piece.model.encoder(series, choice), series, ordered=True)
            if candidate.priors:
                rounds[Dynamics.LEVELS][name] = firsts[name]
                rounds[choice.dynamics][name] = candidate
    pilots = defaultdict(list)
    for candidates in rounds.values():
        for run, member, found in _tried(piece, candidates, PILOT, backend, report):
            pilots[run.members[member].name].append(_pilot(run, member, found))
    votes = {name: vote(own) for name, own in pilots.items() if len(own) > 1}
    return {name: rounds[choice.dynamics][name]._replace(tried=tried) for name, (choice, tried) in votes.items()}


def _only(piece: Piece, names: Container[str]) -> Dataset:
    return piece.dataset.take(np.flatnonzero([name in names for name in piece.dataset.names]))


def _tried(
    piece: Piece, decisions: dict[str, Decision], settings: Settings, backend: Backend, report: Report
) -> Iterator[tuple[Run, int, Hierarchy]]:
    """Run these series briefly under these decisions, and give each one's regimes unless it fails."""
    if not decisions:
        return
    settings = replace(settings, seed=piece.settings.seed ^ OWN_SEED)
    run = _Trial(Piece.whole(Job(_only(piece, decisions), piece.model, settings, {}, decisions)))
    report(planned=run.work_left())
    run.finish(backend, lambda *, done=0, planned=0, chains=0: report(done=done, planned=planned), lambda: False)
    finite = np.isfinite(run.draws.trace["log_likelihood"]).all(axis=(0, 2))
    sound = np.setdiff1d(np.flatnonzero(finite), list(run.draws.failures)).astype(int)
    rule = piece.model.merging() or Merging(getattr(piece.model, "states", None))
    for member, found in run.hierarchies(sound, rule):
        yield run, member, found


def _pilot(run: Run, number: int, found: Hierarchy) -> Pilot:
    member = run.members[number]
    trace = run.draws.trace[:, number]
    k_plus = trace["k_plus"].mean()
    criterion = -math.inf
    if member.choice.width == 1:
        steps = (~np.isnan(member.encoded.features).all(axis=1)).sum()
        of_family = run.piece.encoders[member.choice].emission.free_parameters(member.priors, 1)
        penalty = k_plus * (of_family + k_plus - 1) * math.log(steps) / 2
        criterion = (trace["log_likelihood"].mean() + member.encoded.log_offset - penalty) / steps
    counts = found.regimes.counts(found.k)
    chances = np.split(found.regimes.by_regime(found.k), starts_of(counts)[1:])
    labels = np.array([own.argmax(axis=0) for own in chances])
    explains, has_one_regime = (bool(own.mean() > 0.5) for own in (found.explains, counts == 1))
    return Pilot(member.choice, labels, found.evidence, explains, has_one_regime, criterion)
