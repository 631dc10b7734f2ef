"""`fit` and `merge`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuhmm import config, fields
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import files_in, read
from gpuhmm.engine.jobs import runner
from gpuhmm.engine.jobs.outputs import claimed, is_finished
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.errors import InputError
from gpuhmm.families import Family
from gpuhmm.fitted import Fit
from gpuhmm.models import FiniteHMM, Model, TelescopingHMM, refuse_foreign_keys
from gpuhmm.models.model import Merged
from gpuhmm.results.file import write_trees
from gpuhmm.results.merge import in_series_order, join_series, order_shards, read_shards
from gpuhmm.results.reading import open_tree
from gpuhmm.settings import Settings
from gpuhmm.storage import Location, check_writable, is_stream
from gpuhmm.workflows.running import see_through


def fit(
    data: Any,
    model: Model | None = None,
    *,
    series: str | int | None = None,
    sequence: str | None = None,
    time: str | None = None,
    value: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    wide: bool = False,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str = Reading.encoding,
    pooled: bool = False,
    family: str | Family | Mapping[str, str | Family] | None = None,
    covariate: str | Sequence[str] = (),
    exposure: str | None = None,
    trials: str | None = None,
    error: str | None = None,
    season: float | None = None,
    shared: str | Sequence[str] = (),
    vary: str | Sequence[str] = (),
    order: int | None = None,
    lags_of: str | None = None,
    window: int | None = None,
    alike: bool | None = None,
    transition_covariate: str | Sequence[str] | None = None,
    known: str | None = None,
    durations: str | None = None,
    given: Mapping[str, Any] | None = None,
    regime_count: int | None = None,
    least_visit: float | None = None,
    chains: int = Settings.chains,
    warmup: int | None = None,
    draws: int | None = None,
    max_sweeps: int | None = None,
    seed: int = Settings.seed,
    parameter_draws: int = Settings.parameter_draws,
    backend: str = Settings.backend,
    memory: str | int | None = None,
    output: Location | None = None,
    force: bool = False,
    checkpoint_every: float = Settings.checkpoint_every,
    shard: str | None = None,
    client: Any = None,
    scheduler: str | None = None,
    devices: str | None = None,
    progress: bool = True,
) -> Fit:
    """Sample the posterior of one model for each series. `docs/reference.md` describes every keyword.

    `data` is an array, a list or dict of arrays, a table, or the path of a file; NaN is a missing value.
    `series`, `sequence`, `time` and `value` name a table's columns. With `pooled`, all the data shares one model.
    `family` replaces the model's, and may be a dict by column. `covariate`, `exposure`, `season`, `shared` and `order`
    set its keys, as does `vary`, which names what each member has of its own.
    `window` asks for regimes of windows of so many steps, for a signal that oscillates.
    `alike` has `auto` make one choice for all the series.
    `transition_covariate` names columns that act on the transitions, and `known` one of known states.
    `durations` lets visits be other than geometric, and `given` holds parameters at the user's values.

    Each series runs until it has converged or has had `max_sweeps`; `warmup` and `draws` fix the length instead.
    Its draws depend only on its data, its name, the model, those settings and `seed`.

    With an `output`, the run checkpoints beside it, results are streamed into it, and the same call resumes or
    returns the finished fit. Without one, Ctrl-C returns the draws so far.
    With `progress=False` the result's warnings are not printed either; `Fit.warnings()` has them.
    """
    if model is None:
        model = FiniteHMM(given=given) if given else TelescopingHMM()
    if not isinstance(model, Model):
        raise InputError(f"model must be a model such as TelescopingHMM(Poisson()), not {model!r}")
    of_model, of_family = config.split_vary(vary)
    model = _with_emission(
        model,
        family,
        covariate=covariate,
        exposure=exposure,
        trials=trials,
        error=error,
        season=season,
        shared=shared,
        **of_family,
        order=order,
        lags_of=lags_of,
        window=window,
        alike=alike or None,
    )
    model = _with_keys(
        model,
        regime_count=regime_count,
        least_visit=least_visit,
        transition_covariate=transition_covariate,
        known=known,
        durations=durations,
        given=given,
        **of_model,
    )
    settings = Settings(chains, warmup, draws, max_sweeps, seed, parameter_draws, backend, memory, checkpoint_every)
    part = None if shard is None else fields.fraction("shard", shard)
    path = None if output is None else check_writable(output, *files_in(data))
    with runner.executor(model, settings, client, scheduler, devices) as executor_for:
        reading = Reading(series, sequence, time, value, exclude, wide, date_format, decimal, encoding)
        dataset = read(data, model.reading(reading))
        job = Job.of(dataset.pooled() if pooled else dataset, model, settings)
        if part:
            job = replace(job, attributes=job.attributes | {"shard": "{}/{}".format(*part)})
        return Fit(see_through(job, executor_for, path, force, progress))


def merge(shards: Sequence[Location], output: Location, *, force: bool = False) -> Fit:
    """Join all of a job's shards into the result that one run would have given."""
    path = check_writable(output, *shards)
    ordered, attributes = order_shards(shards)
    trees = in_series_order(read_shards(ordered), attributes)
    if is_stream(path):
        merged = Fit(join_series(list(trees)))
        merged.save(path)
        return merged
    with claimed(path) as folder:
        if not is_finished(path, attributes, force):
            write_trees(trees, path, folder)
    return Fit(open_tree(path))


def _with_emission(model: Model, family: Any, **terms: Any) -> Model:
    emission = model.emission
    if family is not None:
        emission = config.build_family({"family": family} if isinstance(family, Mapping) else family)
    terms = {key: value for key, value in terms.items() if value is not None and value != ()}
    return replace(model, emission=config.with_keys(emission, terms))


def _with_keys(model: Model, **keys: Any) -> Model:
    keys = {key: value for key, value in keys.items() if value is not None}
    refuse_foreign_keys(model.kind, keys)
    unusable = " or ".join(sorted(keys.keys() & {"regime_count", "least_visit"}))
    if unusable and not isinstance(model, Merged):
        raise InputError(f"the {model.kind} model's states are never merged, so it takes no {unusable}")
    return replace(model, **keys)
