"""Short runs that go on from a fit's draws with some new steps added, under the fit's own priors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from gpuhmm import backends
from gpuhmm.data.dataset import Dataset
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.engine.sampling.prior_states import prior_states
from gpuhmm.engine.sampling.run import Run
from gpuhmm.inference.densities import log_densities
from gpuhmm.models import Model
from gpuhmm.models.model import Merged
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.parameters import Parameters
from gpuhmm.results.phases import in_phases
from gpuhmm.settings import Settings
from gpuhmm.workflows.warm import decision_of, warm_starts, with_new_state

CHAINS = 4
WARMUP = 50
DRAWS = 200
PRIOR_RUN = Settings(chains=200, warmup=500, draws=1)
DRIVEN_WARMUP = 500  # slopes on the transitions start again from 0, and steep ones are slow to climb


class Refit(NamedTuple):
    case: Case  # the fitted series with the new steps, under the latest draws
    entered: int | None  # a step that is to start in a state of its own


def refit(stored: StoredFit, wanted: list[Refit], backend: str) -> list[Parameters | None]:
    """Fresh draws for each series, or None for one whose run fails."""
    if not wanted:
        return []
    return _sampled(_piece(stored, wanted, backend), backend)


def prior_draws(stored: StoredFit, blank: Case, backend: str) -> Parameters | None:
    """Under a fitted series' priors, from a run on some steps that have no values."""
    settings = replace(PRIOR_RUN, seed=stored.settings.seed)
    settled = {blank.data.names[0]: decision_of(stored, blank.place)}
    return _sampled(Piece.whole(Job(blank.data, _unmerged(stored.model), settings, {}, settled)), backend)[0]


def _sampled(piece: Piece, backend: str) -> list[Parameters | None]:
    run = Run(piece)
    run.finish(backends.choose(backend, large=piece.suits_gpu), lambda **progress: None, lambda: False)
    each = enumerate(run.draws.parameter_draws.by_member(np.arange(len(piece.series)), len(piece.chains)))
    return [None if number in run.draws.failures else _parameters(run, number, own) for number, own in each]


def _parameters(run: Run, number: int, own: ParameterDraws) -> Parameters:
    emission = run.piece.encoders[run.members[number].choice].emission
    return in_phases(run.parameters_of(number, own), run.piece.model.transitions, emission)


def _unmerged(model: Model) -> Model:
    return replace(model, merge=False, regime_count=None, least_visit=None) if isinstance(model, Merged) else model


def prior_densities(stored: StoredFit, wanted: Refit, features: np.ndarray) -> np.ndarray:
    """These steps' log densities in a new state, averaged over its prior. They lack the family's offset."""
    states = prior_states(_piece(stored, [wanted], "cpu"), backends.choose("cpu"))
    given = stored.given(wanted.case._replace(parameters=replace(wanted.case.parameters, states=states)))
    logs = log_densities(given.family, features, given.coefficients)
    return logsumexp(logs, axis=1) - np.log(len(given.coefficients))


def _piece(stored: StoredFit, wanted: list[Refit], backend: str) -> Piece:
    model = _unmerged(stored.model)
    warm = warm_starts(stored, [one.case for one in wanted], CHAINS, backend)
    settled = {}
    for (data, place, *_), entered in wanted:
        [name] = data.names
        settled[name] = decision_of(stored, place)
        if entered is not None:
            paths = with_new_state(warm[name].paths, np.arange(len(data.times)) == entered, model)
            warm[name] = warm[name]._replace(paths=paths)
    warmup = DRIVEN_WARMUP if model.transitions.is_driven else WARMUP
    settings = Settings(CHAINS, warmup, DRAWS, seed=stored.settings.seed)
    return Piece.whole(Job(Dataset.stack([one.case.data for one in wanted]), model, settings, {}, settled, warm=warm))
