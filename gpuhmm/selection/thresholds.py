"""Choose a family by what a series' values are and how its noise behaves. `docs/families.md` has the rules.

Runs that release 7432e97 stopped are finished with this rule, so it must not change. Put a new rule in a new file.
"""

import math
from dataclasses import replace

import numpy as np
import scipy

from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.families import Family, scaling
from gpuhmm.families.codes import MOST_CODES
from gpuhmm.families.modes import BINS, histogram, jump_correlation, level_switches, quantiles
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.selection.offsets import offsets_of, on_offsets_scale

BY_KIND = {"counts": "negative_binomial", "positive": "gamma", "continuous": "gaussian"}
LEAST_BEYOND = 4  # counts that a tail would have had beyond the largest, for its absence to mark codes
LEAST_DISPERSION = 0.6  # where a Poisson's is 1
# Independent noise gives successive jumps a correlation of −0.5, an autoregression −(1 − φ)/2, and a random walk 0.
LEAST_CORRELATION, ITS_ERROR = -0.3, 0.6
MOST_PULL, USUAL_PULL = 20, 6  # of steps × (1 − φ), for one walk in a hundred and for the average one
FAST = 0.08  # of the steps, that change mode


def choose(terms: Family, series: Dataset, ordered: bool) -> tuple[Choice, np.ndarray]:
    """The choice, and the offsets as [sequence, column]. `terms` has the user's covariates and other terms."""
    with np.errstate(all="ignore"):  # a series with absurd values will fail by itself
        choice = _family(terms, series, ordered)
        offsets = np.zeros((len(series.lengths), len(series.columns)))
        alike = len(choice.families) == 1 and choice.families[0] not in ("categorical", "bernoulli", "codes")
        if len(series.lengths) > 1 and alike and choice.dynamics != Dynamics.CHANGES and not terms.has_terms:
            offsets = np.column_stack([offsets_of(own, series.lengths) for own in on_offsets_scale(series, choice).T])
    return replace(choice, offsets=bool(offsets.any())), offsets


def _family(terms: Family, series: Dataset, ordered: bool) -> Choice:
    values = np.where(np.abs(series.values) < 1e100, series.values, np.nan)
    if not terms.has_terms and not series.symbols and is_one_hot(values[~np.isnan(values).any(axis=1)]):
        return Choice(("codes",))
    columns = zip(series.columns, values.T, strict=True)
    names = tuple(_by_values(terms, series, name, own[~np.isnan(own)]) for name, own in columns)
    if set(names) != {"gaussian"}:
        return Choice(names)
    if terms.has_terms or not ordered or np.isnan(values).all(axis=0).any():
        return Choice(("gaussian",))
    parted = np.insert(values, starts_of(series.lengths)[1:], np.nan, axis=0)
    has_pairs = np.isfinite(parted[1:] + parted[:-1]).all(axis=1).mean() > 1 / 3 if len(parted) > 1 else False
    if has_pairs and np.mean(list(map(is_correlated, parted.T))) > 0.5:
        if len(names) > 1:
            return Choice(("autoregressive",))
        return Choice(("student_t",), Dynamics.CHANGES if wanders(values[:, 0], series.lengths) else Dynamics.LAG)
    return Choice(("student_t" if len(names) == 1 and has_outliers(values[~np.isnan(values)]) else "gaussian",))


def _by_values(terms: Family, series: Dataset, column: str, values: np.ndarray) -> str:
    if column in series.text_columns:
        return "categorical"
    if terms.exposure or {*terms.shared} & {*terms.parameter_names}:
        return "negative_binomial" if terms.exposure else "gaussian"
    if (kind := kind_of(values)) != "codes":
        return BY_KIND[kind]
    if len(series.columns) == 1 and not terms.has_terms:
        return "codes"
    return "bernoulli" if np.isin(values, (0, 1)).all() else "gaussian"


def kind_of(values: np.ndarray) -> str:
    """Of observed values: "codes", "counts", "positive", which are crowded against 0, or "continuous"."""
    if len(values) < 3 or values.min() == values.max() or np.abs(values).max() > 1e9:
        return "counts" if len(values) and not values.any() else "continuous"
    if (values != np.rint(values)).any():
        low, middle, high = quantiles(values, 0.05, 0.5, 0.95)
        skewed = (
            values.min() > 0
            and low < middle / 3
            and high - middle > 3 * (middle - low)
            and not is_correlated(np.log(values))
        )
        return (
            "positive"
            if skewed or (values.min() == 0 and (values == 0).sum() >= max(3, 0.01 * len(values)))
            else "continuous"
        )
    distinct, counts = np.unique(values, return_counts=True)
    step, span = np.gcd.reduce((distinct - distinct[0]).astype(int)), distinct[-1] - distinct[0]
    numbered = len(distinct) <= MOST_CODES and (-1 <= distinct[0] <= 1 or span > 2 * step * len(distinct))
    if numbered and counts[-1] >= 10 and counts[-1] * (values.mean() - distinct[0]) / (span + step) >= LEAST_BEYOND:
        return "codes"
    if not 0 <= distinct[0] <= 10 or (step > 1 and len(distinct) > 2):
        return "continuous"
    sums, jumps = values[1:] + values[:-1], np.diff(values)
    return "counts" if np.minimum(jumps[sums > 0] ** 2 / sums[sums > 0], 9).mean() >= LEAST_DISPERSION else "continuous"


def is_one_hot(rows: np.ndarray) -> bool:
    return bool(
        len(rows) and 1 < rows.shape[1] <= MOST_CODES and np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()
    )


def is_correlated(values: np.ndarray) -> bool:
    """Whether the noise is. `values` has NaN in gaps and between sequences.

    A lag would misread fast switching between separate modes, and the likelihood would prefer it there.
    """
    correlation, count = jump_correlation(values)
    return (
        correlation > LEAST_CORRELATION + ITS_ERROR / math.sqrt(count)
        and level_switches(values) < FAST * np.isfinite(values).sum()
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
