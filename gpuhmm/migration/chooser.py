"""How `auto` chose the dynamics in release 7432e97, which its stopped runs are finished with. It must not change."""

from dataclasses import replace

import numpy as np
import scipy

from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.families import Family, scaling
from gpuhmm.families.modes import BINS, histogram
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.selection.kinds import by_kind, is_correlated, sane_values
from gpuhmm.selection.offsets import offsets_of, on_offsets_scale

MOST_PULL, USUAL_PULL = 20, 6  # of steps × (1 − φ), for one walk in a hundred and for the average one


def choose(terms: Family, series: Dataset, ordered: bool) -> tuple[Choice, np.ndarray | None]:
    """The choice, and the offsets as [sequence, column]."""
    with np.errstate(all="ignore"):
        choice = _family(terms, series, ordered)
        return (choice, None) if choice.dynamics == Dynamics.CHANGES else _with_offsets(terms, series, choice)


def _family(terms: Family, series: Dataset, ordered: bool) -> Choice:
    values = sane_values(series)
    choice = by_kind(terms, series)
    if choice.families != ("gaussian",) or terms.has_terms or not ordered or np.isnan(values).all(axis=0).any():
        return choice
    parted = np.insert(values, starts_of(series.lengths)[1:], np.nan, axis=0)
    has_pairs = np.isfinite(parted[1:] + parted[:-1]).all(axis=1).mean() > 1 / 3 if len(parted) > 1 else False
    if has_pairs and np.mean(list(map(is_correlated, parted.T))) > 0.5:
        if len(series.columns) > 1:
            return Choice(("autoregressive",))
        return Choice(("student_t",), Dynamics.CHANGES if wanders(values[:, 0], series.lengths) else Dynamics.LAG)
    return Choice(
        ("student_t" if len(series.columns) == 1 and has_outliers(values[~np.isnan(values)]) else "gaussian",)
    )


def wanders(values: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether it shows no more pull towards its mean than a random walk might, by Dickey and Fuller's statistic."""
    parts = [part[np.isfinite(part)] for part in np.split(values, np.cumsum(lengths)[:-1]) if np.isfinite(part).any()]
    variance = sum(part.var() * len(part) for part in parts) / sum(map(len, parts))
    return bool(
        sum(np.diff(part) @ np.diff(part) for part in parts)
        < 2 * variance * (MOST_PULL + USUAL_PULL * (len(parts) - 1))
    )


def has_outliers(values: np.ndarray) -> bool:
    """Whether some observed values are far both from their neighbours in time, and from wherever values are common."""
    if len(values) < 20:
        return False
    noise = scaling.usual_jump(values)
    bins, heights, reach = histogram(values, noise, 1 / 2)
    common = np.flatnonzero(heights * reach >= min(max(3, 0.02 * len(values)), heights.max() * reach))
    every = np.arange(BINS)
    after = np.searchsorted(common, every)
    away = np.minimum(*(np.abs(every - common.take(place, mode="clip")) for place in (after, after - 1)))
    far = (away > 3 * reach)[bins]
    if far.sum() < (enough := max(3, 0.001 * len(values))):
        return False
    sudden = np.abs(values - scipy.ndimage.median_filter(values, 5, mode="mirror")) > 3 * noise
    return bool((far & sudden).sum() >= enough)


def _with_offsets(terms: Family, series: Dataset, choice: Choice) -> tuple[Choice, np.ndarray]:
    """The choice with offsets if its sequences need them, and those as [sequence, column]."""
    offsets = np.zeros((len(series.lengths), len(series.columns)))
    alike = len(choice.families) == 1 and choice.families[0] not in ("categorical", "bernoulli", "codes")
    if len(series.lengths) > 1 and alike and not terms.has_terms:
        offsets = np.column_stack([offsets_of(own, series.lengths) for own in on_offsets_scale(series, choice).T])
    return replace(choice, offsets=bool(offsets.any())), offsets
