"""The covariates at the steps that a forecast is for."""

from typing import Any

import numpy as np

from gpuhmm.answers.scoring import on_one_clock
from gpuhmm.answers.source import Source
from gpuhmm.data import times
from gpuhmm.data.covariates import STEP, aligned
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading, listed
from gpuhmm.data.reading import read
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context


class Future:
    def __init__(self, source: Source, given: Any, steps: int) -> None:
        """A table that names no series serves them all. One with no times has the steps in order."""
        self._source, self._steps = source, steps
        self._labels = source.outline.covariates.labels if source.outline.covariates else []
        names, self._rows = tuple(dict.fromkeys(column for column, _ in self._labels if column)), {}
        if bool(names) == (given is None):
            raise InputError(
                f"give the future values of {listed(names)} as `covariates`" if names else "the model has no covariates"
            )
        if names:
            options: dict[str, Any] = source.reading | {
                "value": (),
                "exclude": (),
                "wide": False,
                "covariate": names,
                "covariates_only": True,
            }
            table = aligned(read(given, Reading(**options, hints=tuple(source.reading))), self._labels)
            owners = np.repeat(table.names, table.sequence_counts).tolist()
            self._rows = dict(zip(zip(owners, table.sequence_names, strict=True), table.sequences(), strict=True))

    def after(self, sequence: Dataset) -> np.ndarray:
        """[step, covariate]."""
        found = np.repeat(Context.of(sequence, 0).covariates[-1:], self._steps, axis=0)  # an offset stays
        if self._rows:
            found[:, [bool(column) for column, _ in self._labels]] = self._given(sequence)
        if STEP in self._labels:
            found[:, self._labels.index(STEP)] += 1 + np.arange(self._steps)
        return found

    def _given(self, sequence: Dataset) -> np.ndarray:
        [series], [name] = sequence.names, sequence.sequence_names
        pooled = [(name, "0"), tuple(name.rsplit("/", 1))]
        keys = [(series, name), *pooled * (series == "pooled"), (series, "0"), ("series", name), ("series", "0")]
        found = np.full((self._steps, sum(bool(column) for column, _ in self._labels)), np.nan)
        if (table := next((self._rows[key] for key in keys if key in self._rows), None)) and table.covariates:
            ahead = np.arange(len(table.times))
            if on_one_clock(self._source, table):
                ahead = times.step_numbers(sequence, table := times.on_grid_of(sequence, table))[
                    len(sequence.times) :
                ] - len(sequence.times)
            wanted = (ahead >= 0) & (ahead < self._steps)
            found[ahead[wanted]] = (table.covariates or sequence).values[wanted]
        for step in np.flatnonzero(np.isnan(found).any(axis=1))[:1]:
            raise InputError(
                f"`covariates` has no complete row for step {step + 1} after {name if series == 'pooled' else series!r}"
            )
        return found
