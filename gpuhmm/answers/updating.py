"""The job that fits the old and some later data together, from where the old fit got to."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuhmm import config
from gpuhmm.answers.naming import anchors_of
from gpuhmm.answers.new_data import on_one_clock
from gpuhmm.answers.source import Source
from gpuhmm.answers.warm import warm_starts, with_new_state
from gpuhmm.data.covariates import aligned
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.extending import extend
from gpuhmm.data.joining import alike
from gpuhmm.data.times import on_grid_of
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.settings import WARM_CHECK, WARM_DRAWS, Settings
from gpuhmm.errors import InputError


def update_settings(source: Source, **changes: Any) -> Settings:
    """The fit's, with a shorter warm-up. How it used the machine is not passed on."""
    old, changes = source.settings, {key: value for key, value in changes.items() if value is not None}
    old = replace(old, backend=Settings.backend, memory=None, checkpoint_every=Settings.checkpoint_every)
    if old.fixed and "max_sweeps" not in changes:
        return replace(
            old, warmup=min(WARM_CHECK if old.warmup is None else old.warmup, WARM_CHECK - WARM_DRAWS), **changes
        )
    return replace(old, warmup=None, draws=None, warm=True, **changes)


def update_job(source: Source, new: Dataset, settings: Settings) -> Piece:
    dataset, origins = _extended(source, new)
    job, indices = (
        Piece.whole(dataset, source.model, settings, config.describe(source.model, settings)),
        range(len(source.names)),
    )
    warm, anchors = warm_starts(source, source.own_cases(indices), settings.chains, "cpu"), {}
    for index, name in enumerate(source.names):
        if matched := source.matched(index):
            anchors[name], fresh = anchors_of(matched.names, source.profiles(index, matched)), origins[index] < 0
            paths = np.where(fresh, -1, warm[name].paths[:, origins[index]]).astype(np.int16)
            # Every other chain tries the later steps as a new regime, which splits would be slow to find.
            paths[1::2] = with_new_state(paths[1::2], fresh, source.model)
            warm[name] = warm[name]._replace(paths=paths)
    return replace(job, warm=warm, anchors=anchors)


def _extended(source: Source, new: Dataset) -> tuple[Dataset, list[np.ndarray]]:
    """The fitted series in their order and then any others, and each fitted one's `Extended.origins`."""
    old, timed = source.dataset, on_one_clock(source, new)
    if source.reading["time"] and not timed:
        raise InputError(f"the fit has times from {source.reading['time']!r}, so the new data needs times of that kind")
    old, new = alike([aligned(old, old.covariates.labels if old.covariates else []), new])
    if source.members:
        parts = {"pooled": new}
    else:
        parts = {name: new.between(place, place + 1) for place, name in enumerate(new.names)}
        parts = {old.names[0]: new} if len(old.names) == len(parts) == 1 else parts
    series, origins = [], []
    for index, name in enumerate(old.names):
        fitted = old.between(index, index + 1)
        data, own = fitted, np.arange(len(fitted.times))
        if part := parts.pop(name, None):
            data, own, _ = extend(fitted, on_grid_of(fitted, part) if timed else part, timed, True, revises=True)
        series.append(data)
        origins.append(own)
    sources = (*source.sources, *new.sources)
    return Dataset.stack([*series, *parts.values()], reading=source.reading, sources=sources), origins
