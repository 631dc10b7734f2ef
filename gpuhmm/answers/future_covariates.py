"""The covariates at the steps that a forecast is for."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from gpuhmm.answers.new_data import on_one_clock, reading_like_the_fits
from gpuhmm.data import times
from gpuhmm.data.covariates import STEP, aligned
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import listed
from gpuhmm.data.reading import read
from gpuhmm.errors import InputError
from gpuhmm.posterior.stored_fit import StoredFit


def _needed(stored: StoredFit) -> list[bool]:
    """For each covariate, whether a forecast needs to be given its future values."""
    labels = stored.outline.covariate_labels
    return [bool(column) and not stored.transitions.labels.is_known(column) for column, _ in labels]


def covariate_names(stored: StoredFit) -> tuple[str, ...]:
    """The columns that those covariates come from."""
    return tuple(dict.fromkeys(column for column, _ in compress(stored.outline.covariate_labels, _needed(stored))))


class Future:
    def __init__(self, stored: StoredFit, given: Any, steps: int) -> None:
        """A table that names no series serves them all. One with no times has the steps in order."""
        self._stored = stored
        self._steps = steps
        self._labels = stored.outline.covariate_labels
        self._wanted = _needed(stored)
        names = covariate_names(stored)
        self._rows = {}
        if bool(names) == (given is None):
            raise InputError(
                f"give the future values of {listed(names)} as `covariates`" if names else "the model has no covariates"
            )
        if names:
            reading = reading_like_the_fits(stored, {"value": (), "exclude": (), "wide": False})
            table = read(given, replace(reading, covariate=names, covariates_only=True))
            table = aligned(table, list(compress(self._labels, self._wanted)))
            self._rows = dict(zip(table.keys, table.sequences(), strict=True))
            owners = dict(zip(table.names, stored.pairing.series_of(table), strict=True))
            self._rows |= {(owners[series] or series, name): rows for (series, name), rows in self._rows.items()}
            self._named = bool(table.reading["series"])

    def after(self, sequence: Dataset) -> np.ndarray:
        """[step, covariate]."""
        found = np.repeat(sequence.covariate_values[-1:], self._steps, axis=0)  # an offset stays
        if self._rows:
            found[:, self._wanted] = self._given(sequence)
        if STEP in self._labels:
            found[:, self._labels.index(STEP)] += 1 + np.arange(self._steps)
        return found

    def _given(self, sequence: Dataset) -> np.ndarray:
        [series] = sequence.names
        [name] = sequence.sequence_names
        pooled = [(name, "0"), tuple(name.rsplit("/", 1))]
        keys = [(series, name), *pooled * (series == "pooled"), (series, "0")]
        keys += [] if self._named else [("series", name), ("series", "0")]
        found = np.full((self._steps, sum(self._wanted)), np.nan)
        if (table := next((self._rows[key] for key in keys if key in self._rows), None)) and table.covariates:
            if on_one_clock(self._stored, table):
                table = times.on_grid_of(sequence, table)
                ahead = times.step_numbers(sequence, table)[len(sequence.times) :] - len(sequence.times)
            else:
                table = times.on_own_grid(table)
                ahead = np.arange(len(table.times))
            wanted = (ahead >= 0) & (ahead < self._steps)
            found[ahead[wanted]] = (table.covariates or sequence).values[wanted]
        for step in np.flatnonzero(np.isnan(found).any(axis=1))[:1]:
            whose = name if series == "pooled" else series
            raise InputError(f"`covariates` has no complete row for step {step + 1} after {whose!r}")
        return found
