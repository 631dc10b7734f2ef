"""Gaussian regression of several columns on a constant and their own lags, with a full covariance.

With no lags it is the Gaussian family's full covariance. `regression_kernels.py` gives the layouts.
"""

from collections.abc import Mapping

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import SHAPE
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.triangular import triangle
from gpuhmm.errors import InputError
from gpuhmm.families import regression_kernels, scaling
from gpuhmm.families.assembly import Part
from gpuhmm.families.family import Arrays, Encoded, Noise, SeriesError, Variable, by_column, lagged
from gpuhmm.families.normal_prior import MEAN_WEIGHT, NormalPrior
from gpuhmm.families.regression_kernels import BASE_TWO, MAX_FEATURES, PRIOR_FIELDS

MOST_SQUARES = 1e13  # of the values over the noise: beyond this, rounding in Σ v·vᵀ would rival the prior's scale


def part(dataset: Dataset, order: int) -> Part:
    columns = len(dataset.columns)
    features = columns * (order + 1)
    if features > MAX_FEATURES:
        raise InputError(f"columns × (order + 1) is {features:,}; the limit is {MAX_FEATURES}")
    missing = np.isnan(dataset.values).sum(axis=1)
    most = int(missing[missing < columns].max(initial=0))
    most = min(1 << (most - 1).bit_length(), columns - 1) if most else 0  # few sizes make few compilations
    size = columns * (features + 1)
    counts = columns, features, columns * PRIOR_FIELDS, size + columns, size + 1, triangle(features + 1)
    return Part(regression_kernels.__name__, *counts, most, room=triangle(most + 2) + columns, tiled=False)


def encode(series: Dataset, scales: scaling.Scales, prior: NormalPrior, order: int, lag_weight: np.ndarray) -> Encoded:
    standard = scaling.standardise(series.values, scales.centre, scales.spread)
    if np.nansum((standard * scales.spread / scales.noise) ** 2, axis=0).max() > MOST_SQUARES:
        raise SeriesError("some values are too far from the rest for a full covariance; if they mark gaps, empty them")
    columns, (features, offset) = standard.shape[1], observe(series, prior.values, order)
    observed = ~np.isnan(features[:, -columns:])
    if not observed.any():
        raise SeriesError(f"it never has {order + 1} steps in a row with no gap, which an autoregression needs")
    table = np.column_stack([prior.table, lag_weight / scales.spread**2])
    table[:, SHAPE] += (columns - 1) / 2  # half the inverse Wishart's degrees of freedom
    table[:, MEAN_WEIGHT] = table[:, MEAN_WEIGHT].mean()
    resolved = prior.resolved | (by_column(mean_weight=table[:, MEAN_WEIGHT]) if table[0, MEAN_WEIGHT] else {})
    start = np.append(np.eye(columns, features.shape[1] + 1, features.shape[1] + 1 - columns), np.zeros(columns))
    collapsible = bool(table[0, MEAN_WEIGHT] and (observed.all(axis=1) == observed.any(axis=1)).all())
    return Encoded(features, standard, table, prior.shared, start, offset, resolved, collapsible)


def decode(parameters: np.ndarray, resolved: Mapping[str, np.ndarray], order: int) -> dict[str, Variable]:
    centre, spread = resolved["centre"], resolved["spread"]
    count, columns = centre.shape
    whitening = parameters[:, :-columns].reshape(count, columns, columns * (order + 1) + 1)
    block = whitening[..., -columns:]
    solved = _solve_lower(block, np.dstack([-whitening[..., :-columns], np.broadcast_to(np.eye(columns), block.shape)]))
    solved *= spread[..., None]
    covariance = solved[..., -columns:] @ solved[..., -columns:].mT
    lags = solved[..., 1:-columns].reshape(count, columns, order, columns).swapaxes(1, 2) / spread[:, None, None]
    level = centre + solved[..., 0] - np.einsum("slij,sj->si", lags, centre)
    levels = {"intercept": intercept(level, lags, resolved["mean"]), "constant": level} if order else {"mean": level}
    decoded = by_column(**levels, sd=np.sqrt(np.einsum("sii->si", covariance)))
    decoded["covariance"] = Variable(("column", "other_column"), covariance)
    return decoded | ({"coefficient": Variable(("lag", "column", "other_column"), lags)} if order else {})


def intercept(constant: np.ndarray, lags: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The c of y − mean = c + Σ A·(lag − mean), from the constant of y = constant + Σ A·lag. Each has a row a state."""
    return constant - mean + np.einsum("slij,sj->si", lags, mean)


def observe(series: Dataset, resolved: Arrays, order: int) -> tuple[np.ndarray, float]:
    """A step whose lags aren't all there, as at the start of a sequence, counts as missing."""
    standard = scaling.standardise(series.values, resolved["centre"], resolved["spread"])
    lags = lagged(standard, series.lengths, order)
    standard[np.isnan(lags).any(axis=1)] = np.nan
    return np.hstack([lags, standard]), scaling.log_offset(standard, resolved["spread"])


def coefficients(terms: np.ndarray, covariance: np.ndarray, resolved: Arrays) -> np.ndarray:
    centre, spread = resolved["centre"], resolved["spread"]
    order, factor = (terms.shape[2] - 1) // len(centre), _cholesky(covariance)
    constant = terms[..., 0] + terms[..., 1:] @ np.tile(centre, order) - centre
    units = np.broadcast_to(np.diag(spread), factor.shape)
    whitening = _solve_lower(factor, np.dstack([-constant, -terms[..., 1:] * np.tile(spread, order), units]))
    block = whitening[..., -len(centre) :]
    rounding = ((block * resolved["resolution"] / spread) ** 2).sum(axis=(1, 2)) / 24
    peak = np.log(np.einsum("sii->si", block)).sum(axis=1) - rounding
    return np.column_stack([BASE_TWO * whitening.reshape(len(peak), -1), LOG2E * peak])


def correlations(states: Arrays) -> np.ndarray:
    """[state, pair of columns]; none for a diagonal covariance."""
    sd = states["sd"]
    first, second = np.tril_indices(sd.shape[1], -1)
    return (
        states["covariance"][:, first, second] / (sd[:, first] * sd[:, second]) if "covariance" in states else sd[:, :0]
    )


def noise(covariance: np.ndarray) -> Noise:
    factor = _cholesky(covariance)
    return lambda means, chosen, random: (
        means + np.einsum("sij,sj->si", factor[chosen], random.standard_normal(means.shape))
    )


# These two are written out, since LAPACK would refuse the lot for one singular empty state.


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    factor = np.zeros_like(matrices)
    with np.errstate(all="ignore"):
        for column in range(matrices.shape[1]):
            rest = matrices[:, column:, column] - np.einsum("sij,sj->si", factor[:, column:], factor[:, column])
            factor[:, column:, column] = rest / np.sqrt(rest[:, :1])
    return factor


def _solve_lower(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In place."""
    for row in range(lower.shape[1]):
        right[:, row] -= np.einsum("sj,sjk->sk", lower[:, row, :row], right[:, :row])
        right[:, row] /= lower[:, row, row, None]
    return right
