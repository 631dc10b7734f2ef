"""The dynamics that `auto` tries for a continuous series, where its levels leave something unexplained."""

from dataclasses import replace

import numpy as np
import scipy

from gpuhmm.data.dataset import Dataset
from gpuhmm.families import Family
from gpuhmm.families.regression_kernels import MAX_FEATURES
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.selection.seasons import season_period
from gpuhmm.selection.windows import SLOWEST, usual_width

REGRESSORS = 8  # of the candidate with several lags, over all its columns
STEPS_EACH = 10  # that a series needs for each regressor
REBOUND = 0.3  # of the autocorrelation from its lowest so far, in a series that oscillates


def has_rivals(family: Family, first: Choice) -> bool:
    """Whether other dynamics could serve in the place of this first candidate."""
    return isinstance(family, Auto) and not (family.has_terms or family.asked()) and first.families == ("gaussian",)


def rivals(family: Family, series: Dataset, first: Choice, may_have_windows: bool) -> list[Choice]:
    """From the simplest to the most elaborate. Changes and windows have no levels that could vary."""
    columns = len(series.columns)
    order = max(2, REGRESSORS // columns)
    found = []
    if _can_regress(series, 1):
        found.append(replace(first, dynamics=Dynamics.LAG))
        found += [] if family.varying else [Choice(first.families, Dynamics.CHANGES)]
    if _can_regress(series, order):
        found.append(replace(first, dynamics=Dynamics.LAGS, size=order))
    if period := season_period(series):
        found.append(replace(first, dynamics=Dynamics.SEASON, size=period))
    if may_have_windows and not family.varying and oscillates(series) and (width := usual_width(series)):
        found.append(Choice(first.families, Dynamics.WINDOWS, size=width))
    return found


def _can_regress(series: Dataset, order: int) -> bool:
    """Whether enough of the observed steps, and most of them, have all of so many lags."""
    missing = np.isnan(series.values)
    whole = np.insert(~missing.any(axis=1), np.cumsum(series.lengths), False)
    complete = scipy.ndimage.minimum_filter1d(whole, order + 1, mode="constant").sum()
    regressors = order * len(series.columns)
    enough = complete >= max(STEPS_EACH * regressors, (~missing.all(axis=1)).sum() / 2)
    return bool(enough) and regressors + len(series.columns) <= MAX_FEATURES


def oscillates(series: Dataset) -> bool:
    """Whether the autocorrelation falls and then rises again, within the longest period that windows could span."""
    steps = len(series.values)
    with np.errstate(all="ignore"):
        masked = np.ma.masked_invalid(series.values)
        standard = ((masked - masked.mean(axis=0)) / masked.std(axis=0)).filled(0)
        power = np.abs(np.fft.rfft(standard, 2 * steps, axis=0)) ** 2
        covariances = np.fft.irfft(power.sum(axis=1))[: steps // SLOWEST + 2]
        return bool((covariances - np.minimum.accumulate(covariances)).max() > REBOUND * covariances[0])
