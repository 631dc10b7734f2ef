"""States of whole windows, for signals that oscillate. `docs/families.md` describes the model.

A window's summaries are each column's mean, extremes and log band powers. A state is Gaussian in the three
combinations of those that change most slowly from one window to the next.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.options import listed
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.emission import Emission, Encoded, Predictive
from gpuhmm.families.gaussian import Gaussian
from gpuhmm.families.regression import Regression
from gpuhmm.variables import Arrays, Variable, Variables, by_column, values_of

LEAST_WIDTH = 4
LEAST_WINDOWS = 16
MOST_MISSING = 0.25  # of a column's values in a window; with more, the window counts as a gap
BANDS = 8  # even in log frequency; a narrow window has fewer
LEAST_POWER = 1e-8  # in the column's variances
RIDGE = 0.1  # added to the variance of each standardised summary's changes
COMBINATIONS = ["1", "2", "3"]
PREFIX = "window_"  # of the names of its priors and parameters
DIMENSIONS = {"column": "combination", "other_column": "other_combination"}
GAUSSIAN = Regression(Gaussian(resolution=0.0), len(COMBINATIONS), None)


@dataclass(frozen=True)
class Windowed(Emission):
    """It takes a series of steps. What it encodes, observes and predicts has a row for each window."""

    size: int

    @property
    def width(self) -> int:
        return self.size

    def blocks(self, series: Dataset) -> np.ndarray:
        """[window, step, column], with short gaps interpolated. A partial window, or one with long gaps, is NaN."""
        windows = self.windows(series)
        whole = windows.sizes == self.size
        blocks = np.full((len(whole), self.size, len(series.columns)), np.nan)
        blocks[whole] = series.values[windows.to_steps(whole)].reshape(-1, *blocks.shape[1:])
        missing = np.isnan(blocks).mean(axis=1)
        usable = (missing <= MOST_MISSING).all(axis=1)
        blocks[~usable] = np.nan
        for window, column in np.argwhere(usable[:, None] & (missing > 0)):
            values = blocks[window, :, column]
            seen = np.flatnonzero(~np.isnan(values))
            values[:] = np.interp(np.arange(self.size), seen, values[seen])
        return blocks

    def usable(self, series: Dataset) -> np.ndarray:
        """[window]: whether it enters the likelihood."""
        return ~np.isnan(self.blocks(series)[:, 0, 0])

    def view(self, series: Dataset, resolved: Arrays) -> Dataset:
        own = _unprefixed(resolved)
        summaries = _summaries((self.blocks(series) - own["origin"]) / own["unit"]) - own["summary_mean"]
        windows = self.windows(series)
        thinned = series.select(
            series.names, series.sequence_counts, series.sequence_names, windows.lengths, windows.firsts
        )
        values = np.einsum("wcs,csk->wk", summaries, own["projection"])
        return replace(thinned, columns=COMBINATIONS, values=values, covariates=None)

    def parts(self, dataset: Dataset) -> list[Part]:
        if dataset.text_columns:
            raise InputError(f"window needs numbers, and there is text in {listed(dataset.text_columns)}")
        return GAUSSIAN.parts(dataset.between(0, 0))

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        usable = self.usable(series)
        if (count := usable.sum()) < LEAST_WINDOWS:
            raise SeriesError(
                f"it has {count} whole windows of {self.size:,} steps, and needs {LEAST_WINDOWS}; lower window"
            )
        origin = np.nanmean(series.values, axis=0)
        unit = np.nanstd(series.values, axis=0)
        unit[unit == 0] = 1
        summaries = _summaries((self.blocks(series) - origin) / unit)
        mean = summaries[usable].mean(axis=0)
        projection = _slowest((summaries - mean).reshape(len(usable), -1), self.windows(series).lengths)
        own = by_column(origin=origin, unit=unit)
        own["summary_mean"] = Variable(("column", "summary"), mean)
        own["projection"] = Variable(("column", "summary", "combination"), projection.reshape(*mean.shape, -1))
        resolved = {PREFIX + name: variable for name, variable in own.items()}
        return resolved | _prefixed(GAUSSIAN.resolve(self.view(series, values_of(resolved)), ordered))

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        return GAUSSIAN.encode(self.view(series, resolved), _unprefixed(resolved))

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return _prefixed(GAUSSIAN.decode(parameters, _unprefixed(resolved)))

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return GAUSSIAN.widths(parameters)

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return GAUSSIAN.observe(self.view(series, resolved), _unprefixed(resolved))

    def observed(self, series: Dataset) -> np.ndarray:
        """A window counts once, at the step that completes it."""
        return self.windows(series).when_complete(self.usable(series), False)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return GAUSSIAN.coefficients(_unprefixed(states), _unprefixed(resolved))

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        return GAUSSIAN.predictive(_unprefixed(states), _unprefixed(resolved))

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return GAUSSIAN.signature(_unprefixed(states), _unprefixed(resolved), occupancy)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return GAUSSIAN.free_parameters(_unprefixed(resolved), states)


def _prefixed(variables: Variables) -> Variables:
    """Rename the Gaussian's variables, so that they can share a file with those of other series' families."""
    return {
        PREFIX + name: Variable(tuple(DIMENSIONS[one] for one in dimensions), values)
        for name, (dimensions, values) in variables.items()
    }


def _unprefixed(arrays: Arrays) -> Arrays:
    return {name.removeprefix(PREFIX): values for name, values in arrays.items() if name.startswith(PREFIX)}


def _summaries(blocks: np.ndarray) -> np.ndarray:
    """[window, column, summary]. The bands that a narrow window lacks are zeros."""
    means = blocks.mean(axis=1)
    taper = np.hanning(blocks.shape[1] + 2)[1:-1, None]
    power = np.abs(np.fft.rfft((blocks - means[:, None]) * taper, axis=1))[:, 1:] ** 2
    edges = np.unique(np.geomspace(1, power.shape[1] + 1, BANDS + 1).astype(int)) - 1
    bands = [np.log(band.mean(axis=1) + LEAST_POWER) for band in np.split(power, edges[1:-1], axis=1)]
    lacking = [0 * means] * (BANDS - len(bands))
    return np.dstack([means, blocks.max(axis=1), blocks.min(axis=1), *bands, *lacking])


def _slowest(centred: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[summary, combination]: those with the most variance for the variance of their changes, the slowest first."""
    usable = ~np.isnan(centred[:, 0])
    spreads = centred[usable].std(axis=0)
    scales = np.where(spreads > 1e-9, 1 / np.maximum(spreads, 1e-9), 0)
    standard = centred[usable] * scales
    sequences = np.searchsorted(starts_of(lengths), np.flatnonzero(usable), "right")
    changes = np.diff(standard, axis=0)[np.diff(sequences) == 0]
    fast = changes.T @ changes / max(2 * len(changes), 1) + RIDGE * np.eye(len(scales))
    vectors = scipy.linalg.eigh(standard.T @ standard / len(standard), fast)[1][:, ::-1][:, : len(COMBINATIONS)]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(COMBINATIONS))])
    return scales[:, None] * vectors * signs
