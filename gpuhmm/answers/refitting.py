"""Short runs that go on from a fit's draws with some new steps added, under the fit's own priors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from gpuhmm import backends
from gpuhmm.answers.inferring import Case
from gpuhmm.answers.source import Source
from gpuhmm.answers.warm import warm_starts, with_new_state
from gpuhmm.data.dataset import Dataset
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.prior_states import prior_states
from gpuhmm.engine.sampling.run import Run
from gpuhmm.engine.sampling.settings import Settings
from gpuhmm.inference.densities import log_densities
from gpuhmm.models.model import Merged
from gpuhmm.results.parameters import Parameters

CHAINS, WARMUP, DRAWS = 4, 50, 200
DRIVEN_WARMUP = 500  # slopes on the moves start again from 0, and steep ones are slow to climb


class Refit(NamedTuple):
    case: Case  # the fitted series with the new steps, under the latest draws
    origins: np.ndarray  # [step]: its place in the fitted series, or −1
    entered: int | None  # a step that is to start in a state of its own


def refit(source: Source, wanted: list[Refit], backend: str) -> list[Parameters | None]:
    """None for a series whose run fails."""
    if not wanted:
        return []
    piece = _piece(source, wanted, backend)
    (run := Run(piece)).finish(backends.choose(backend, large=piece.suits_gpu), lambda **progress: None, lambda: False)
    each = enumerate(run.draws.parameter_draws.by_member(np.arange(len(wanted)), CHAINS))
    return [None if number in run.draws.failures else run.parameters_of(number, own) for number, own in each]


def prior_densities(source: Source, wanted: Refit, features: np.ndarray) -> np.ndarray:
    """Of these steps in a new state, whose parameters are averaged over their prior. They lack the family's offset."""
    states, case = prior_states(_piece(source, [wanted], "cpu"), backends.choose("cpu")), wanted.case
    given = source.given(case._replace(parameters=replace(case.parameters, emission=states)))
    return logsumexp(log_densities(given.family, features, given.coefficients), axis=1) - np.log(
        len(given.coefficients)
    )


def _piece(source: Source, wanted: list[Refit], backend: str) -> Piece:
    model, cases = source.model, [one.case for one in wanted]
    model = replace(model, merge=False, regime_count=None, least_visit=None) if isinstance(model, Merged) else model
    if source.sampler_version == 1:
        model = replace(model, emission=model.emission.under(1, source.outline))
    dataset, choices = Dataset.stack([case.data for case in cases]), source.choices[[case.place for case in cases]]
    emissions = {choice: model.emission_for(dataset, choice) for choice in choices}
    families = {
        choice: emission.specialise(dataset.take(np.flatnonzero(choices == choice)))
        for choice, emission in emissions.items()
    }
    warm = warm_starts(source, cases, CHAINS, backend)
    for (data, place, *_), origins, entered in wanted:
        emission, start = emissions[source.choices[place]], warm[data.names[0]]
        encoded = emission.encode(source.data(place), model.ordered)
        known = None if encoded.known is None else np.where(origins >= 0, encoded.known[origins], -1)
        encoded = replace(
            encoded,
            features=emission.features(data, source.priors(place)),
            positions=np.zeros((len(origins), 1)),
            known=known,
        )
        paths = (
            start.paths if entered is None else with_new_state(start.paths, np.arange(len(origins)) == entered, model)
        )
        warm[data.names[0]] = start._replace(paths=paths, encoded=encoded)
    settings = Settings(
        CHAINS, DRIVEN_WARMUP if source.switching.covariates else WARMUP, DRAWS, seed=source.settings.seed
    )
    series = np.arange(len(cases))
    return Piece(
        dataset, series, range(CHAINS), model, settings, choices, emissions, families, {}, {"sampler_version": 2}, warm
    )
