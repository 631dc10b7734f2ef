"""The job that fits the old and some later data together, from where the old fit got to."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuhmm import config
from gpuhmm.answers.keeping import has_same_shape, kept_draws
from gpuhmm.answers.lineage import Ancestor, with_inherited_names
from gpuhmm.answers.source import Source
from gpuhmm.answers.warm import warm_starts, with_new_state
from gpuhmm.data.covariates import from_columns_only
from gpuhmm.data.dataset import Dataset, ends_of, starts_of
from gpuhmm.data.revising import Revised, revise
from gpuhmm.engine.sampling.batch import Warm
from gpuhmm.engine.sampling.piece import SAMPLER_VERSION, Kept, Piece
from gpuhmm.engine.sampling.settings import WARM_CHECK, WARM_DRAWS, Settings


def update_settings(source: Source, **changes: Any) -> Settings:
    """The fit's, with a shorter warm-up. How it used the machine is not passed on."""
    old, changes = source.settings, {key: value for key, value in changes.items() if value is not None}
    old = replace(old, backend=Settings.backend, memory=None, checkpoint_every=Settings.checkpoint_every)
    if old.fixed and "max_sweeps" not in changes:
        return replace(
            old, warmup=min(WARM_CHECK if old.warmup is None else old.warmup, WARM_CHECK - WARM_DRAWS), **changes
        )
    return replace(old, warmup=None, draws=None, warm=True, **changes)


def with_new_rows(source: Source, new: Dataset, follows: bool, replaces: bool) -> Revised:
    """The fit's data with these rows, pooled if the fit was."""
    fitted = replace(source.dataset, reading=source.reading, conventions=source.conventions, sources=(*source.sources,))
    revised = revise(fitted.unpooled(), new, follows, replaces)
    return revised._replace(data=revised.data.pooled()) if source.members else revised


def update_job(source: Source, revised: Revised, settings: Settings) -> Piece:
    ancestors = _ancestors(source, revised)
    unchanged = _unchanged(source, revised, ancestors)
    # One file holds as many draws of each series, so the others are run as the kept ones were.
    alike = settings if settings.fixed else replace(settings, warm=source.settings.warm)
    if unchanged and has_same_shape(source, alike):
        settings = alike
    else:
        unchanged = {}
    job = Piece.whole(revised.data, source.model, settings, config.describe(source.model, settings))
    kept = {place: index for place, index in unchanged.items() if job.choices[place] == source.choices[index]}
    for place in kept:
        name = job.dataset.names[place]
        ancestors[name] = ancestors[name]._replace(origins=None)
    return replace(
        job,
        warm=_starts(source, ancestors, settings.chains),
        kept=Kept(np.array(list(kept)), partial(kept_draws, source, job, kept)) if kept else None,
        finish=partial(with_inherited_names, source, ancestors),
    )


def _ancestors(source: Source, revised: Revised) -> dict[str, Ancestor]:
    """By name, for each series that has draws in the fit."""
    ends = ends_of(source.dataset.series_lengths)
    failed = source.values("constant_data")["failure"] != ""
    found = {}
    each = np.split(revised.origins, starts_of(revised.data.series_lengths)[1:])
    for name, origins in zip(revised.data.names, each, strict=True):
        index = int(np.searchsorted(ends, origins.max(), "right")) - 1
        if index >= 0 and not failed[index]:
            found[name] = Ancestor(index, np.maximum(origins - ends[index], -1))
    return found


def _unchanged(source: Source, revised: Revised, ancestors: dict[str, Ancestor]) -> dict[int, int]:
    """The place in the fit of each series whose posterior is as it was, by its place in the update.

    The levels of text covariates and the names of known states are common to all, so a new one changes every model.
    """
    data = revised.data
    before, after = (from_columns_only(one.between(0, 0)).covariates for one in (source.outline, data))
    if source.sampler_version != SAMPLER_VERSION or (before and before.labels) != (after and after.labels):
        return {}
    touched = np.logical_or.reduceat(revised.touched, starts_of(data.series_lengths))
    indices = {place: ancestors[name].place for place, name in enumerate(data.names) if name in ancestors}
    return {
        place: index
        for place, index in indices.items()
        if not touched[place] and data.series_lengths[place] == source.dataset.series_lengths[index]
    }


def _starts(source: Source, ancestors: dict[str, Ancestor], chains: int) -> dict[str, Warm]:
    sampled = {name: (index, origins) for name, (index, origins) in ancestors.items() if origins is not None}
    fitted = warm_starts(source, source.own_cases(index for index, _ in sampled.values()), chains, "cpu")
    found = {}
    for name, (index, origins) in sampled.items():
        if start := fitted.get(source.names[index]):
            paths = np.where(origins < 0, -1, start.paths[:, origins]).astype(np.int16)
            # Every other chain tries the later steps as a new regime, which splits would be slow to find.
            paths[1::2] = with_new_state(paths[1::2], origins < 0, source.model)
            found[name] = start._replace(paths=paths)
    return found
