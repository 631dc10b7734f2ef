"""The states of stored draws as each member has them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuhmm.effects import ODDS, SD
from gpuhmm.families.emission import Context, Emission, Predictive
from gpuhmm.models.encoder import Encoder
from gpuhmm.results.parameters import Parameters
from gpuhmm.variables import Arrays


def effects_at(parameters: Parameters, draws: np.ndarray, members: Any) -> Arrays:
    """[row, column] by name, for each row's draw and member."""
    return {name: own[draws, members] for name, own in parameters.effects.items() if not name.endswith(SD)}


def states_of(encoder: Encoder, parameters: Parameters, member: int) -> Arrays:
    """All the draws' states, with the transitions' variables."""
    states = dict(parameters.states)
    if encoder.emission.effects:
        draws = np.repeat(np.arange(len(parameters.k)), parameters.k)
        with np.errstate(all="ignore"):  # an empty state may lie anywhere
            states |= encoder.emission.displaced(parameters.emission, effects_at(parameters, draws, member))
    if encoder.odds:
        [states["log_transition"]] = encoder.odds.logits(states, parameters.effects[ODDS][:, [member]])
    return states


def predictive_of_members(emission: Emission, parameters: Parameters, priors: Arrays, place: int) -> Predictive:
    """A context's covariate at this place says whose each step is."""
    owners = np.repeat(np.arange(len(parameters.k)), parameters.k)

    def of_field(field: str) -> Callable[..., np.ndarray]:
        def call(chosen: np.ndarray, context: Context, *others: Any) -> np.ndarray:
            states = {name: values.take(chosen, axis=0) for name, values in parameters.emission.items()}
            effects = effects_at(parameters, owners[chosen], context.covariates[:, place].astype(np.int64))
            own = emission.predictive(emission.displaced(states, effects), priors)
            return getattr(own, field)(np.arange(len(chosen)), context, *others)

        return call

    return Predictive(*map(of_field, Predictive._fields))


def of_members(parameters: Parameters, numbers: np.ndarray, random: np.random.Generator) -> Parameters:
    """With the effects of these members alone, whose numbers rise. A new one's are drawn as the fitted ones' vary."""
    effects = dict(parameters.effects)
    for name in (name for name in parameters.effects if not name.endswith(SD)):
        draws, fitted, columns = effects[name].shape
        old, new = np.split(numbers, [np.searchsorted(numbers, fitted)])
        normals = random.standard_normal((max(numbers[-1] + 1 - fitted, 0), draws, columns))[new - fitted]
        drawn = effects[name + SD][:, None] * normals.swapaxes(0, 1)
        effects[name] = np.concatenate([effects[name][:, old], drawn], axis=1)
    return replace(parameters, effects=effects)
