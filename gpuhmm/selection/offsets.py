"""Each sequence's baseline, found before sampling, so that one set of regimes serves recordings that differ in it.

A sequence is slid along the values' axis until its values lie on the modes of all the sequences together. That ignores
how long it stays at each. The shifts are then shrunk by how well each sequence's two halves agree on theirs.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from gpuhmm.data.covariates import offset_label
from gpuhmm.data.dataset import Covariates, Dataset, ranges, starts_of
from gpuhmm.families import scaling
from gpuhmm.selection.choice import Choice

WITH_FACTORS = ("negative_binomial", "gamma")  # families whose offset multiplies the mean
BINS = 256
ROUNDS = 8
# Independent values, at most, that a sequence counts as; or it would move to any mode that suits it slightly better.
WORTH = 16
LEAST_SD = 0.15  # of the offsets, in units of the noise; smaller ones are left out
SEVERAL_LEVELS = 5  # in units of the noise: the range of the middle nine tenths of one level's values is 3.3


class Template(NamedTuple):
    """The modes of some values, in bins from `low`."""

    low: float
    high: float
    width: float  # of a bin
    modes: np.ndarray  # [bin]: the log of its height over that of the nearest peak


def _template(values: np.ndarray, noise: float) -> Template:
    low, high = np.quantile(values, [0.002, 0.998]) + np.array([-4, 4]) * noise
    width = max((high - low) / BINS, noise / 16)
    size = int((high - low) / width) + 1
    reach = max(noise / width, 1)
    heights = scipy.ndimage.gaussian_filter1d(
        np.histogram(values, size, (low, low + size * width))[0].astype(float), reach / 3
    )
    modes = np.log(
        heights / np.maximum(scipy.ndimage.maximum_filter1d(heights, 2 * int(2 * reach) + 1), 0.02 * heights.max())
        + 1e-3
    )
    return Template(low, high, width, modes)


def offsets_of(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[sequence], from one column's values, with NaN in gaps. They are all 0 where the sequences don't differ."""
    seen = np.isfinite(values)
    count = len(lengths)
    owners = np.repeat(np.arange(count), lengths)[seen]
    values = scaling.untied(values[seen])
    if len(np.unique(owners)) < 2:
        return np.zeros(count)
    noise = scaling.usual_jump(values)
    sizes = np.bincount(owners, minlength=count)
    shifts = _starts(values, owners, sizes, noise)
    for _ in range(ROUNDS):
        sd = max(shifts.std(), noise / 2)
        shifts = _slide(values, owners, shifts, _template(values - shifts[owners], noise), sd)
        shifts -= np.median(shifts[sizes > 0])
    later = ranges(0 * sizes, sizes) >= sizes[owners] / 2
    template = _template(values - shifts[owners], noise)
    halves = _slide(values, 2 * owners + later, np.repeat(shifts, 2), template, sd).reshape(-1, 2)[sizes > 1]
    errors = np.diff(halves).ravel() ** 2 / 4 * sizes[sizes > 1]
    error = errors.mean() / np.maximum(sizes, 1) if len(errors) else np.inf + sizes
    variance = np.mean((shifts**2 - error)[sizes > 0])
    return (
        shifts * variance / (variance + error) * (sizes > 0) if variance > (LEAST_SD * noise) ** 2 else np.zeros(count)
    )


def fitted_template(values: np.ndarray, offsets: np.ndarray) -> Template:
    """From the fitted values, and each one's offset."""
    known = np.isfinite(values)
    levelled = scaling.untied(values[known]) - offsets[known]
    return _template(levelled, scaling.usual_jump(levelled))


def offsets_beside(values: np.ndarray, lengths: np.ndarray, template: Template, sd: float) -> np.ndarray:
    """Of new sequences, where the fitted offsets have this standard deviation."""
    seen = np.isfinite(values)
    if not (sd and seen.any()):
        return np.zeros(len(lengths))
    owners = np.repeat(np.arange(len(lengths)), lengths)[seen]
    return _slide(scaling.untied(values[seen]), owners, np.zeros(len(lengths)), template, sd)


def _starts(values: np.ndarray, owners: np.ndarray, sizes: np.ndarray, noise: float) -> np.ndarray:
    """Sequences that span the same several levels start with their ranges in line, however far apart those are."""
    ranked = values[np.lexsort((values, owners))]
    firsts = np.cumsum(sizes) - sizes
    low, high = (ranked.take(firsts + (share * (sizes - 1)).round().astype(int), mode="clip") for share in (0.05, 0.95))
    span = np.median((high - low)[sizes > 0])
    alike = (np.abs(high - low - span) < 0.2 * span) & (sizes > 0)
    if span < SEVERAL_LEVELS * noise or alike.sum() < 0.7 * (sizes > 0).sum():
        return np.zeros(len(sizes))
    return ((low + high) / 2 - np.median(((low + high) / 2)[alike])) * alike


def _slide(values: np.ndarray, owners: np.ndarray, shifts: np.ndarray, template: Template, sd: float) -> np.ndarray:
    """Each owner's best shift, under a normal prior with this standard deviation."""
    low, high, width, modes = template
    size = len(modes)
    # Each sequence is binned about its own middle, so that one that lies far off is found too.
    sizes = np.bincount(owners, minlength=len(shifts))
    away = (
        np.bincount(owners, np.clip(values, *np.quantile(values, [0.002, 0.998])), len(shifts)) / np.maximum(sizes, 1)
        - (low + high) / 2
    )
    base = shifts + np.rint((away - shifts) / width) * width
    bins = np.clip(((values - base[owners] - low) / width + size // 2).astype(int), 0, 2 * size - 1)
    counts = np.bincount(owners * 2 * size + bins, minlength=len(shifts) * 2 * size).reshape(len(shifts), -1)
    steps = np.arange(-(size // 2), size // 2 + 1)
    padded = np.append(modes, np.log(1e-3))
    places = np.arange(2 * size)[:, None] - size // 2 - steps
    scores = (
        counts
        @ padded[np.where((places >= 0) & (places < size), places, -1)]
        * (WORTH / np.maximum(sizes, WORTH))[:, None]
    )
    candidates = base[:, None] + steps * width
    return np.where(
        sizes > 0, candidates[np.arange(len(shifts)), np.argmax(scores - 0.5 * (candidates / sd) ** 2, axis=1)], 0
    )


def on_offsets_scale(series: Dataset, choice: Choice) -> np.ndarray:
    """A factor is an offset of the logs, of which zeros say nothing."""
    if choice.families[0] not in WITH_FACTORS:
        return np.where(np.abs(series.values) < 1e100, series.values, np.nan)
    return np.log(np.where(series.values > 0, series.values, np.nan))


def has_offsets(dataset: Dataset) -> bool:
    return offset_label(dataset.columns[0]) in dataset.covariate_labels


def with_offsets(dataset: Dataset, offsets: np.ndarray) -> Dataset:
    """As covariates, from [sequence, column]."""
    labels, values = dataset.covariates or ([], dataset.values[:, :0])
    values = np.hstack([values, np.repeat(offsets, dataset.lengths, axis=0)])
    return replace(dataset, covariates=Covariates([*labels, *map(offset_label, dataset.columns)], values))


class Baselines:
    """A fitted series' offsets, from which those of new sequences are found."""

    def __init__(self, fitted: Dataset, choice: Choice) -> None:
        assert fitted.covariates
        self._fitted = fitted
        self._choice = choice
        self._known = fitted.covariates.values[:, -len(fitted.columns) :]
        self._by_name = dict(zip(fitted.sequence_names, self._known[starts_of(fitted.lengths)], strict=True))

    def of(self, series: Dataset) -> np.ndarray:
        """[sequence, column].

        A sequence with a fitted one's name has its offsets, and others are lined up with the fitted values.
        """
        owner = series.names[0]
        pooled = self._fitted.names == ["pooled"]
        names = [(owner, f"{owner}/{one}") if pooled else (one,) for one in series.sequence_names]
        known = [next((self._by_name[one] for one in own if one in self._by_name), None) for own in names]
        if all(row is not None for row in known):
            return np.array(known)
        columns = zip(on_offsets_scale(series, self._choice).T, self._templates, self._sds, strict=True)
        found = np.column_stack([offsets_beside(new, series.lengths, template, sd) for new, template, sd in columns])
        return np.array([row if own is None else own for own, row in zip(known, found, strict=True)])

    @cached_property
    def _templates(self) -> list[Template]:
        columns = zip(on_offsets_scale(self._fitted, self._choice).T, self._known.T, strict=True)
        return [fitted_template(values, offsets) for values, offsets in columns]

    @cached_property
    def _sds(self) -> np.ndarray:
        return self._known.std(axis=0)
