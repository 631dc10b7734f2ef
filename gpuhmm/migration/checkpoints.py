"""Jobs that an earlier release began. Its checkpoints don't store what it decided, so that is worked out as it was."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields
from scipy.special import gammaln

from gpuhmm.data.dataset import Dataset
from gpuhmm.engine.sampling.chain_state import CHAIN_STATE, ChainState
from gpuhmm.engine.sampling.decisions import Decision, resolved
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.engine.sampling.run import Run
from gpuhmm.families import Categorical, Family, Gaussian, Poisson, StudentT
from gpuhmm.migration import chooser
from gpuhmm.models import Model
from gpuhmm.models.model import Merged
from gpuhmm.results.identity import with_config
from gpuhmm.selection.auto import Auto
from gpuhmm.variables import Arrays

POWERS_OF_SPREAD = {"spread": 1, "mean_sd": 1, "scale": 2, "lag_weight": 2}  # in the default priors


def as_begun(job: Job, header: dict[str, Any]) -> Job:
    """The job as the release that wrote this header would have run it, apart from its decisions."""
    if header["sampler_version"] > 1:
        return job
    family = job.model.emission
    if isinstance(family, Auto):
        family = Categorical() if job.dataset.symbols else Gaussian()
    elif isinstance(family, StudentT):
        family = replace(family, df=family.df or 4.0)
    tables = json.loads(job.attributes["config"]) | {"emission": family.describe()}
    model = replace(job.model, emission=family)
    if isinstance(model, Merged):
        model = replace(model, merge=False, regime_count=None, least_visit=None)
    attributes = with_config(job.attributes, tables) | {"sampler_version": 1}
    return replace(job, model=model, attributes=attributes, cuts=False)


def decisions_of(job: Job, header: dict[str, Any]) -> dict[str, Decision]:
    """The decisions by series, if this header's release stored none. Format 2's default priors are still today's."""
    family = job.model.emission
    if header["sampler_version"] == 1:
        return {series.names[0]: _under_first_defaults(job.model, series) for series in job.dataset.each_series()}
    if "conventions" in header or not isinstance(family, Auto):
        return {}
    return {
        one.names[0]: Decision(*chooser.choose(family, one, job.model.ordered)) for one in job.dataset.each_series()
    }


def _under_first_defaults(model: Model, series: Dataset) -> Decision:
    """Format 1 had a vaguer prior on counts and a narrower one on a Student-t's location.

    It also took a constant column's own size as its spread.
    """
    family: Family = model.emission
    seen = series.values[np.isfinite(series.values)]
    if isinstance(family, Poisson) and len(seen):
        shape = family.shape or float(np.clip(seen.mean() ** 2 / (seen.var() or 1), 0.2, 2))
        family = replace(family, shape=shape, rate=family.rate or shape / max(float(seen.mean()), 1))
    decision = resolved(Decision(), replace(model, emission=family).encoder(series), series, model.ordered)
    priors = decision.priors or {}
    if "spread" in priors:
        given = [name for name in POWERS_OF_SPREAD if getattr(family, name, None) is not None]
        has_unit = "scale" in given or getattr(family, "fixed_scale", None)
        constant = (np.fmin.reduce(series.values) == np.fmax.reduce(series.values)) & (not has_unit)
        sizes = np.abs(priors["centre"].values)
        ratios = np.where(constant, np.where(sizes, sizes, 1) / priors["spread"].values, 1)
        for name in priors.keys() & POWERS_OF_SPREAD.keys() - given:
            priors[name].values[:] *= ratios ** POWERS_OF_SPREAD[name]
        if isinstance(family, StudentT) and "mean_sd" not in given:
            priors["mean_sd"].values[:] = 1.5 * priors["spread"].values
    return decision


def series_in(path: Path, arrays: Any) -> np.ndarray:
    """The places of a checkpoint's series in its job. Format 1 has their range in the file's name."""
    named = re.search(r"-series-(\d+)-(\d+)-", path.name)
    return np.arange(int(named[1]), int(named[2])) if named else arrays["series"]


def completed(arrays: Arrays, run: Run) -> Arrays:
    """Format 1 had all of a piece in one stage, and stored no earlier draws during the first.

    Before format 3, chains had no effects.
    """
    parked = {name: values for name, values in arrays.items() if re.fullmatch(r"parked\.\d+\.chains", name)}
    arrays = arrays | {name: require_fields(values, CHAIN_STATE) for name, values in parked.items()}
    draws = run.draws
    earlier = {"completed": draws.completed, "assessment": draws.assessment, "trace": draws.trace[:, :0]}
    arrays = {f"earlier.{name}": values for name, values in earlier.items()} | arrays
    ends = np.array([stage.draws[-1] for stage in draws.stages])
    return {"until": ends.take(arrays["earlier.completed"][arrays["running"]], mode="clip")} | arrays


def upgrade_chains(run: Run, header: dict[str, Any]) -> None:
    """For a Student-t, format 1 had (location, precision) for each state, and likelihoods that lacked the constant.

    Now the log scale follows the location, and then what is fixed.
    """
    family = run.piece.model.emission
    if header["format_version"] != 1 or not isinstance(family, StudentT):
        return
    df: Any = family.df
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df * np.pi)
    constants = constant * np.array([np.isfinite(member.encoded.features[:, 0]).sum() for member in run.members])
    run.draws.trace["log_likelihood"] += constants[:, None]
    run.epoch.trace["log_likelihood"] += np.repeat(constants[run.epoch.running], len(run.piece.chains))
    starts = np.array([member.encoded.parameters for member in run.members])

    def upgraded(old: np.ndarray, chains: np.ndarray, k: np.ndarray) -> np.ndarray:
        fixed = starts[np.repeat(chains // len(run.piece.chains), k), 2:]
        with np.errstate(divide="ignore"):
            return np.column_stack([old[:, 0], -0.5 * np.log(old[:, 1]), fixed])

    def of_draws(part: ParameterDraws) -> ParameterDraws:
        return part.with_parameters(2, upgraded(part.parameters(2), part.draws["chain"], part.draws["k"]))

    def of_chains(part: ChainState) -> ChainState:
        new = upgraded(part.states[:, 1:], part.chains["chain"], part.chains["k_plus"])
        return part._replace(states=np.column_stack([part.states[:, 0], new]))

    run.draws.parameter_draws = of_draws(run.draws.parameter_draws)
    run.epoch.parameter_draws = list(map(of_draws, run.epoch.parameter_draws))
    run.epoch.chain_state = [of_chains(part) if part.started else part for part in run.epoch.chain_state]
