"""The first candidate for a series: the families that its kinds of value call for, with no dynamics.

`migration/chooser.py` relies on these rules as release 7432e97 had them. Copy them there before changing them.
"""

import math

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.families import Family
from gpuhmm.families.codes import MOST_CODES
from gpuhmm.families.modes import jump_correlation, level_switches, quantiles
from gpuhmm.selection.choice import Choice

BY_KIND = {"counts": "negative_binomial", "positive": "gamma", "continuous": "gaussian"}
LEAST_BEYOND = 4  # counts that a tail would have had beyond the largest, for its absence to mark codes
LEAST_DISPERSION = 0.6  # where a Poisson's is 1
# Independent noise gives successive jumps a correlation of −0.5, an autoregression −(1 − φ)/2, and a random walk 0.
LEAST_CORRELATION, ITS_ERROR = -0.3, 0.6
FAST = 0.08  # of the steps, that change mode


def by_kind(terms: Family, series: Dataset) -> Choice:
    """`terms` has the user's covariates and other terms."""
    values = sane_values(series)
    if not (terms.has_terms or terms.varying or series.symbols) and is_one_hot(values[~np.isnan(values).any(axis=1)]):
        return Choice(("codes",))
    columns = zip(series.columns, values.T, strict=True)
    names = tuple(_by_values(terms, series, name, own[~np.isnan(own)]) for name, own in columns)
    return Choice(names[:1] if set(names) == {"gaussian"} else names)


def sane_values(series: Dataset) -> np.ndarray:
    """A series with absurd values will fail by itself."""
    return np.where(np.abs(series.values) < 1e100, series.values, np.nan)


def _by_values(terms: Family, series: Dataset, column: str, values: np.ndarray) -> str:
    if column in series.text_columns:
        return "categorical"
    if terms.exposure or {*terms.shared} & {*terms.parameter_names}:
        return "negative_binomial" if terms.exposure else "gaussian"
    if (kind := kind_of(values)) != "codes":
        return BY_KIND[kind]
    if len(series.columns) == 1 and not (terms.has_terms or terms.varying):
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
