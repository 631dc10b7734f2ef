"""`fit` and `load`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from gpuhmm import backends, config
from gpuhmm.data.arrays import from_arrays, read_text
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.files import read_csv
from gpuhmm.data.tables import Columns, from_frame
from gpuhmm.engine.assemble import assemble
from gpuhmm.engine.batch import Batch, encode
from gpuhmm.engine.run import Run
from gpuhmm.engine.settings import Settings
from gpuhmm.errors import InputError
from gpuhmm.models import Model, TelescopingHMM
from gpuhmm.progress import progress_bar, say
from gpuhmm.results.file import read_tree
from gpuhmm.results.fit import Fit


def fit(
    data: Any,
    model: Model | None = None,
    *,
    chains: int = Settings.chains,
    warmup: int | None = None,
    draws: int | None = None,
    max_sweeps: int | None = None,
    seed: int = Settings.seed,
    backend: str = Settings.backend,
    pooled: bool = False,
    series: str | None = None,
    sequence: str | None = None,
    time: str | None = None,
    value: str | Sequence[str] = (),
    progress: bool = True,
) -> Fit:
    """Sample the posterior of one model for each series.

    `data` is an array, a list or dict of arrays, a long DataFrame or the path of a CSV file; NaN is a missing value.
    With categorical emissions it may be the path of a .txt file, whose characters are the symbols.
    `series`, `sequence`, `time` and `value` name a table's columns. With `pooled`, all the data shares one model.
    Each series runs until it has converged or has had `max_sweeps`, rounded down to 1,500 times a power of two;
    `warmup` and `draws` fix the length instead.
    A series' draws depend only on its data, its name, the settings and `seed`. With `progress=False` the
    result's warnings are not printed either; `Fit.warnings()` has them.
    """
    model = TelescopingHMM() if model is None else model
    if not isinstance(model, Model):
        raise InputError(f"model must be a model such as TelescopingHMM(Poisson()), not {model!r}")
    settings = Settings(chains, warmup, draws, max_sweeps, seed, backend)
    chosen = backends.choose(backend)
    columns = Columns(series, sequence, time, [value] if isinstance(value, str) else value)
    dataset = _read(data, columns, model.emission.symbolic)
    dataset = dataset.pooled() if pooled else dataset
    family = model.emission.specialise(dataset)
    members, failures = encode(dataset, model)
    if not members:
        raise InputError(f"no series can be fitted: for {dataset.names[0]!r}, {failures[0]}")
    if progress:
        say(f"Read {dataset.describe()}.")
        say(f"Fitting the {model.kind} model with {model.emission.name} emissions on {chosen.description}.")
    workspace = chosen.open(family, model.sliced)
    with workspace.active(), progress_bar(progress) as report:
        sampled = Run(workspace, Batch(members, chains, seed), model, settings).finish(report)
    result = Fit(assemble(dataset, model, members, sampled, failures, config.describe(model, settings), chosen.name))
    for warning in result.warnings() if progress else ():
        say(warning)
    return result


def load(path: str | PathLike[str]) -> Fit:
    """Open a fit that `Fit.save` or `gpuhmm fit` wrote."""
    return Fit(read_tree(path))


def _read(data: Any, columns: Columns, symbolic: bool) -> Dataset:
    if isinstance(data, str | PathLike):
        if symbolic and Path(data).suffix.lower() == ".txt":
            return read_text(Path(data))
        return read_csv(data, columns, symbolic)
    if isinstance(data, pd.DataFrame):
        return from_frame(data, columns, symbolic)
    if columns.series or columns.sequence or columns.time or columns.values:
        raise InputError("series, sequence, time and value name a table's columns, but the data is not a table")
    return from_arrays(data, symbolic)
