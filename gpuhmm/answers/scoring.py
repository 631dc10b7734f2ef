"""How well a fit predicts."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gpuhmm.answers.source import Source
from gpuhmm.data.covariates import STEP, aligned, offset_label, with_steps
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import listed, plain
from gpuhmm.data.times import on_grid_of
from gpuhmm.engine.sampling.plan import cuts_in
from gpuhmm.errors import InputError
from gpuhmm.families.auto import new_offsets, with_offsets
from gpuhmm.models import FiniteHMM


def pair_up(source: Source, data: Dataset, renamed: bool) -> list[tuple[Dataset, int]]:
    """Each new series, with the fitted one of its name. A fit of one series, or a pooled one, takes any name.

    `renamed` says that the user chose the value columns, so their names may differ from the fit's.
    """
    columns = source.columns
    if len(data.columns) != len(columns):
        raise InputError(f"the fit has {len(columns)} value columns, and the new data {len(data.columns)}")
    if sorted(names := list(map(plain, data.columns))) == sorted(map(plain, columns)):
        order = [names.index(plain(name)) for name in columns]
        data = replace(data, values=data.values[:, order], columns=[data.columns[place] for place in order])
    elif not (renamed or plain(columns[0]).startswith("value") or names[0].startswith("value")):
        raise InputError(
            f"the fit is of {listed(columns)}, but the new data has {listed(data.columns)}; "
            "to use that, name it with --value"
        )
    if len(infinite := np.flatnonzero(np.isinf(data.values).any(axis=1))):
        raise InputError(f"{data.locate(infinite[0])} holds an infinity")
    if data.symbols is not None:
        data = data.in_alphabet(source.labels("symbol"))
    labels = source.outline.covariates.labels if source.outline.covariates else []
    data, indices = (
        aligned(data, labels),
        [0] * len(data.names) if len(source.names) == 1 else source.indices(data.names),
    )
    return [
        (_beside(source, index, data.between(place, place + 1), labels), index) for place, index in enumerate(indices)
    ]


def on_one_clock(source: Source, data: Dataset) -> bool:
    """Whether new data's times can be compared with the fit's."""
    alike = (data.times.dtype.kind == "M") == (source.outline.times.dtype.kind == "M")
    return bool(source.reading["time"] and data.reading["time"] and alike)


def _beside(source: Source, index: int, series: Dataset, labels: list[tuple[str, str]]) -> Dataset:
    """On the fitted series' grid, where both have times, and with the covariates that no column gives."""
    fitted = source.data(index) if on_one_clock(source, series) else None
    series = on_grid_of(fitted, series) if fitted and fitted.lengths.max() > 1 else series
    series = with_steps(series, fitted) if STEP in labels else series
    if offset_label(source.columns[0]) not in labels:
        return series
    return with_offsets(
        replace(series, columns=source.columns), new_offsets(series, source.data(index), source.choices[index])
    )


def score(source: Source, pairs: list[tuple[Dataset, int]], backend: str) -> pd.DataFrame:
    table = pd.DataFrame({"series": [data.names[0] for data, _ in pairs]})
    table["observations"] = [int(source.emission(index).observed(data).sum()) for data, index in pairs]
    found = {}
    for case, drawn in source.new_paths(pairs, backend, paths=1):
        logs = np.concatenate([part.log_likelihoods for part in drawn])
        logs[np.isnan(logs)] = -np.inf  # the data is impossible under this draw
        total = logsumexp(logs)
        effective = np.exp(2 * total - logsumexp(2 * logs)) if total > -np.inf else 0
        found[case.data.names[0]] = total - np.log(len(logs)) + case.log_offset, effective
    scores, effective = np.array([found.get(name, (np.nan, np.nan)) for name in table["series"]]).T
    counts = table["observations"].where(table["observations"] > 0)
    scores[counts.isna() & ~np.isnan(scores)] = 0  # not the filter's rounding error
    return table.assign(log_likelihood=scores, per_observation=scores / counts, effective_draws=effective)


def bic(source: Source, model: FiniteHMM, indices: list[int]) -> np.ndarray:
    """From the best log-likelihood among the draws, which is a little below the maximum."""
    each = np.array([source.emission(index).free_parameters(source.priors(index), model.states) for index in indices])
    observations = [source.emission(index).observed(source.data(index)).sum() for index in indices]
    best = source.draws("log_likelihood").max(axis=(0, 1))[indices]
    for place, index in enumerate(indices):
        if cuts_in(source.dataset.between(index, index + 1).lengths).any():  # its draws' include the states at the cuts
            best[place] = np.fmax.reduce(source.log_likelihoods(index), initial=best[place])
    return (model.states**2 + each - 1) * np.log(np.maximum(observations, 1)) - 2 * best
