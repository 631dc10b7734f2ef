"""The job that fits the old and some later data together, from where the old fit got to."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuhmm.data.covariates import from_columns_only
from gpuhmm.data.dataset import Dataset, ends_of, starts_of
from gpuhmm.data.revising import Revised, revise
from gpuhmm.engine.sampling.batch import Warm
from gpuhmm.engine.sampling.piece import Job, Kept
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.selection.auto import is_retired
from gpuhmm.settings import WARM_CHECK, WARM_DRAWS, Settings
from gpuhmm.variables import Arrays
from gpuhmm.workflows.keeping import has_same_shape, kept_draws
from gpuhmm.workflows.lineage import Ancestor, with_inherited_names
from gpuhmm.workflows.warm import decision_of, warm_starts, with_new_state


def update_settings(stored: StoredFit, **changes: Any) -> Settings:
    """The fit's settings, with a shorter warm-up. How it used the machine is not passed on."""
    changes = {key: value for key, value in changes.items() if value is not None}
    old = replace(stored.settings, backend=Settings.backend, memory=None, checkpoint_every=Settings.checkpoint_every)
    if old.fixed and "max_sweeps" not in changes:
        warmup = min(WARM_CHECK if old.warmup is None else old.warmup, WARM_CHECK - WARM_DRAWS)
        return replace(old, warmup=warmup, **changes)
    return replace(old, warmup=None, draws=None, warm=True, **changes)


def with_new_rows(stored: StoredFit, new: Dataset, follows: bool, replaces: bool) -> Revised:
    """The fit's data with these rows, pooled if the fit was."""
    fitted = replace(stored.dataset, reading=stored.reading, conventions=stored.conventions, sources=(*stored.sources,))
    revised = revise(fitted.unpooled(), new, follows, replaces)
    return revised._replace(data=revised.data.pooled()) if stored.members else revised


def update_job(stored: StoredFit, revised: Revised, settings: Settings) -> Job:
    ancestors = _ancestors(stored, revised)
    unchanged = _unchanged(stored, revised, ancestors)
    # One file holds as many draws of each series, so the others are run as the kept ones were.
    alike = settings if settings.fixed else replace(settings, warm=stored.settings.warm)
    # A logit has a parameter for every symbol, so a new one changes every series' model.
    is_same_model = revised.data.symbols == stored.outline.symbols or not stored.model.emission.has_terms
    if unchanged and is_same_model and has_same_shape(stored, alike):
        settings = alike
    else:
        unchanged = {}
    settled = {}
    for place, index in unchanged.items():
        name = revised.data.names[place]
        ancestors[name] = ancestors[name]._replace(origins=None)
        settled[name] = decision_of(stored, index)._replace(priors=None)  # which may need room for new symbols
    return replace(
        Job.of(revised.data, stored.model, settings),
        settled=settled,
        warm=_starts(stored, revised.data, ancestors, settings.chains),
        kept=Kept(np.array(list(unchanged)), partial(kept_draws, stored, unchanged)) if unchanged else None,
        finish=partial(with_inherited_names, stored, ancestors),
    )


def _ancestors(stored: StoredFit, revised: Revised) -> dict[str, Ancestor]:
    """Each series' place and steps in the fit, by name, if it has draws there."""
    ends = ends_of(stored.dataset.series_lengths)
    failed = stored.values("constant_data")["failure"] != ""
    found = {}
    each = np.split(revised.origins, starts_of(revised.data.series_lengths)[1:])
    for name, origins in zip(revised.data.names, each, strict=True):
        index = int(np.searchsorted(ends, origins.max(), "right")) - 1
        if index >= 0 and not failed[index]:
            found[name] = Ancestor(index, np.maximum(origins - ends[index], -1))
    return found


def _unchanged(stored: StoredFit, revised: Revised, ancestors: dict[str, Ancestor]) -> dict[int, int]:
    """The place in the fit of each series whose posterior is as it was, by its place in the update.

    The levels of text covariates and the names of known states are common to all, so a new one changes every model.
    """
    data = revised.data
    before, after = (from_columns_only(one.between(0, 0)).covariates for one in (stored.outline, data))
    if stored.model.emission.for_data(data) != stored.model.emission:
        return {}
    if stored.merging != stored.model.merging() or (before and before.labels) != (after and after.labels):
        return {}
    touched = np.logical_or.reduceat(revised.touched, starts_of(data.series_lengths))
    indices = {place: ancestors[name].place for place, name in enumerate(data.names) if name in ancestors}
    return {
        place: index
        for place, index in indices.items()
        if not touched[place]
        and not is_retired(stored.choices[index])
        and data.series_lengths[place] == stored.dataset.series_lengths[index]
    }


def _starts(stored: StoredFit, data: Dataset, ancestors: dict[str, Ancestor], chains: int) -> dict[str, Warm]:
    sampled = {name: (index, origins) for name, (index, origins) in ancestors.items() if origins is not None}
    fitted = warm_starts(stored, stored.own_cases(index for index, _ in sampled.values()), chains, "cpu")
    places = {name: place for place, name in enumerate(data.names)}
    found = {}
    for name, (index, origins) in sampled.items():
        if start := fitted.get(stored.names[index]):
            paths = np.where(origins < 0, -1, start.paths[:, origins]).astype(np.int16)
            # Every other chain tries the later steps as a new regime, which splits would be slow to find.
            paths[1::2] = with_new_state(paths[1::2], origins < 0, stored.model)
            found[name] = start._replace(paths=paths)
            if start.effects:
                lengths = data.between(places[name], places[name] + 1).lengths
                found[name] = found[name]._replace(
                    effects=_carried(start.effects, stored.data(index), origins, lengths)
                )
    return found


def _carried(effects: Arrays, fitted: Dataset, origins: np.ndarray, lengths: np.ndarray) -> Arrays:
    """The fitted sequences' effects, for sequences of these lengths. One with no fitted step has NaN."""
    lasts = np.maximum.reduceat(origins, starts_of(lengths))
    sequences = np.searchsorted(fitted.sequence_ends, lasts, "right") - 1
    return {name: np.where(lasts[:, None] < 0, np.nan, own[:, sequences]) for name, own in effects.items()}
