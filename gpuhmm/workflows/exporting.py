"""One series' groups for ArviZ: its pointwise log-likelihood, and its prior and posterior predictive draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from gpuhmm.answers.pointwise import pointwise
from gpuhmm.answers.simulating import replicates
from gpuhmm.errors import InputError
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.parameters import Parameters
from gpuhmm.workflows.refitting import prior_draws

MOST_VALUES = 50_000_000  # in a group
PRIOR_STEPS = 16  # of a series with no values, whose posterior is the prior


def size_of(stored: StoredFit, index: int) -> int:
    return stored.data(index).values.size * len(stored.required_parameters(index).k)


def predictive_groups(stored: StoredFit, index: int, backend: str) -> dict[str, Any]:
    """Their draws are those whose parameters are stored."""
    if (size := size_of(stored, index)) > MOST_VALUES:
        raise InputError(
            f"that makes {size:,} values, and the limit is {MOST_VALUES:,}; fit with fewer parameter_draws"
        )
    case = Case(stored.data(index), index, stored.required_parameters(index))
    emission = stored.emission(index)
    drawn = stored.tree.groups["parameters"]
    coordinates = {name: np.asarray(drawn[name].values) for name in ("chain", "draw")}
    shape = tuple(map(len, coordinates.values()))

    [(_, densities)] = pointwise(stored, [case], emission.lags > 0, backend)
    scored = ~np.isnan(densities[:, 0])
    values = ("chain", "draw", "step"), densities[scored].T.reshape(*shape, -1).astype(float)
    given = {"given": "the earlier steps, as the model has lags" if emission.lags else "all the other steps"}
    steps = {"step": stored.windows(case).lasts[scored]}
    groups = {"log_likelihood": xarray.Dataset({"value": values}, coordinates | steps, given)}

    def simulated(parameters: Parameters, shape: tuple[int, ...], coordinates: dict[str, Any]) -> Any:
        random = stored.generator(stored.names[index])
        values = replicates(stored, index, parameters, np.arange(len(parameters.k)), random)[1]
        variable = ("chain", "draw", "step", "column"), values.reshape(*shape, *values.shape[1:])
        return xarray.Dataset({"value": variable}, coordinates | {"column": stored.columns})

    groups["posterior_predictive"] = simulated(case.parameters, shape, coordinates)
    if emission.width == 1 and (prior := prior_draws(stored, _blank(case), backend)):
        prior = stored.with_own_members(case._replace(parameters=prior)).parameters
        groups["prior_predictive"] = simulated(
            prior, (1, len(prior.k)), {"chain": [0], "draw": np.arange(len(prior.k))}
        )
    return groups


def _blank(case: Case) -> Case:
    """Its first steps, with no values."""
    data = case.data.where(np.arange(len(case.data.times)) < min(PRIOR_STEPS, case.data.lengths[0]))
    return case._replace(data=replace(data, values=np.nan * data.values))
