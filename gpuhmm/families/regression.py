"""Gaussian regression of several columns on a constant and their own lags, with a full covariance.

With no lags it is the Gaussian family's full covariance. `regression_kernels.py` gives the layouts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import SHAPE
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.triangular import triangle
from gpuhmm.effects import SHIFT, Effect, Loadings
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families import regression_kernels, scaling
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import PerColumn, per_column
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.location_scale import LocationScale, Normal
from gpuhmm.families.normal_prior import NormalFamily, normal_signature, prior_table
from gpuhmm.families.regression_kernels import BASE_TWO, MAX_FEATURES, PRIOR_FIELDS
from gpuhmm.variables import Arrays, Variable, Variables, by_column

MOST_SQUARES = 1e13  # of the values over the noise: beyond this, rounding in Σ v·vᵀ would rival the prior's scale


@dataclass(frozen=True)
class Regression(Emission):
    family: NormalFamily
    columns: int
    mean_weight: PerColumn
    mean_sd: PerColumn = None
    order: int = 0
    lag_weight: PerColumn = None

    @property
    def lags(self) -> int:
        return self.order

    @property
    def effects(self) -> list[Effect]:
        return [Effect(name, column) for name in self.family.varying for column in range(self.columns)]

    @property
    def givable(self) -> tuple[str, ...]:
        levels = ("constant", "coefficient") if self.order else ("mean",)
        return *levels, "covariance" if self.columns > 1 else "sd"

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        count = self.columns
        if count == 1:
            if self.mean_weight is not None or self.lag_weight is not None:
                raise InputError("given parameters can't go with mean_weight or lag_weight")
            return LocationScale(Normal(), self.family, dataset, self.order).holding(given, dataset)
        if len(given) < len(self.givable):
            advice = "" if self.order else ', or set covariance = "diagonal"'
            raise InputError(f"with a full covariance, give all of {' and '.join(self.givable)}{advice}")
        square = {"column": count, "other_column": count}
        sizes = {"coefficient": {"lag": self.order} | square, "covariance": square}
        states = {name: shaped(given, name, False, **sizes.get(name, {"column": count})) for name in self.givable}
        covariance = states["covariance"].values
        if not np.allclose(covariance, covariance.mT, atol=0) or not (np.linalg.eigvalsh(covariance) > 0).all():
            raise InputError("each given covariance must be symmetric and positive definite")
        return Held(self, states)

    def derived(self, states: Arrays, resolved: Arrays) -> Variables:
        return by_column(sd=np.sqrt(np.einsum("sii->si", states["covariance"])))

    def parts(self, dataset: Dataset) -> list[Part]:
        columns, features = self.columns, self.columns * (self.order + 1)
        if features > MAX_FEATURES:
            raise InputError(f"columns × (order + 1) is {features:,}; the limit is {MAX_FEATURES}")
        missing = np.isnan(dataset.values).sum(axis=1)
        most = int(missing[missing < columns].max(initial=0))
        most = min(1 << (most - 1).bit_length(), columns - 1) if most else 0  # few sizes make few compilations
        size = columns * (features + 1)
        counts = columns, features, columns * PRIOR_FIELDS, size + columns, size + 1, triangle(features + 1)
        part = Part((regression_kernels.__name__,), *counts, most_missing=most, room=triangle(most + 2), tiled=False)
        return [part._replace(effect_count=len(self.effects))]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        scales = self.family.measure(series.values, ordered or self.order > 0)
        standard = scaling.standardise(series.values, scales.centre, scales.spread)
        if np.nansum((standard * scales.spread / scales.noise) ** 2, axis=0).max() > MOST_SQUARES:
            raise SeriesError(
                "some values are too far from the rest for a full covariance; if they mark gaps, empty them"
            )
        self.check_lags(series)
        resolved = self.family.resolve(scales, self.mean_weight, self.mean_sd)
        if "mean_weight" in resolved:  # the columns have one between them
            resolved |= by_column(mean_weight=np.full(self.columns, resolved["mean_weight"].values.mean()))
        if self.order:  # the default gives a coefficient a standard deviation near 1
            resolved |= by_column(lag_weight=per_column("lag_weight", self.lag_weight, scales.noise**2, self.columns))
        return resolved

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        table, scale = prior_table(resolved)
        table = np.column_stack([table, resolved.get("lag_weight", 0) / resolved["spread"] ** 2])
        table[:, SHAPE] += (self.columns - 1) / 2  # half the inverse Wishart's degrees of freedom
        features, offsets = self.observe(series, resolved)
        standard = scaling.standardise(series.values, resolved["centre"], resolved["spread"])
        width = features.shape[1] + 1
        start = np.append(np.eye(self.columns, width, width - self.columns), np.zeros(self.columns))
        loadings = Loadings.of_values(self.columns, self.order) if self.effects else None
        return Encoded(features, standard, table.ravel(), scale, start, offsets.sum(), loadings=loadings)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        centre, spread, order = resolved["centre"], resolved["spread"], self.order
        count, columns = centre.shape
        whitening = parameters[:, :-columns].reshape(count, columns, columns * (order + 1) + 1)
        block = whitening[..., -columns:]
        solved = _solve_lower(
            block, np.dstack([-whitening[..., :-columns], np.broadcast_to(np.eye(columns), block.shape)])
        )
        solved *= spread[..., None]
        covariance = solved[..., -columns:] @ solved[..., -columns:].mT
        lags = solved[..., 1:-columns].reshape(count, columns, order, columns).swapaxes(1, 2) / spread[:, None, None]
        level = centre + solved[..., 0] - np.einsum("slij,sj->si", lags, centre)
        levels = (
            {"intercept": intercept(level, lags, resolved["mean"]), "constant": level} if order else {"mean": level}
        )
        decoded = by_column(**levels) | self.derived({"covariance": covariance}, resolved)
        decoded["covariance"] = Variable(("column", "other_column"), covariance)
        return decoded | ({"coefficient": Variable(("lag", "column", "other_column"), lags)} if order else {})

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        """A state may be narrow in a direction that is no column's."""
        units = np.ones((len(parameters), self.columns))
        covariance = self.decode(parameters, {"centre": 0 * units, "mean": 0 * units, "spread": units})["covariance"]
        return np.sqrt(np.abs(np.linalg.eigvalsh(np.nan_to_num(covariance.values))).min(axis=1))

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A step whose lags aren't all there, as at the start of a sequence, counts as missing."""
        lags, centre, spread = Context.of(series, self.order).lags, resolved["centre"], resolved["spread"]
        features = scaling.standardise(np.hstack([lags, series.values[:, None]]), centre, spread)
        features[np.isnan(lags).any(axis=(1, 2))] = np.nan
        return features.reshape(len(features), -1), scaling.log_offset(features[:, -1], spread)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        centre, spread, terms, factor = (
            resolved["centre"],
            resolved["spread"],
            self._terms(states),
            _cholesky(states["covariance"]),
        )
        constant = terms[..., 0] + terms[..., 1:] @ np.tile(centre, self.order) - centre
        units = np.broadcast_to(np.diag(spread), factor.shape)
        whitening = _solve_lower(factor, np.dstack([-constant, -terms[..., 1:] * np.tile(spread, self.order), units]))
        block = whitening[..., -len(centre) :]
        rounding = ((block * resolved["resolution"] / spread) ** 2).sum(axis=(1, 2)) / 24
        peak = np.log(np.einsum("sii->si", block)).sum(axis=1) - rounding
        return np.column_stack([BASE_TWO * whitening.reshape(len(peak), -1), LOG2E * peak])

    def _terms(self, states: Arrays) -> np.ndarray:
        """[state, column, term]: the constant, and then the coefficients of each lag."""
        return np.dstack(
            [states["constant"], *states["coefficient"].swapaxes(0, 1)[: self.order]]
            if self.order
            else [states["mean"]]
        )

    def displaced(self, states: Arrays, effects: Arrays) -> Arrays:
        """A shift moves the values and their lags alike."""
        shifts = effects[SHIFT]
        if not self.order:
            return states | {"mean": states["mean"] + shifts}
        carried = np.einsum("slij,sj->si", states["coefficient"][:, : self.order], shifts)
        return states | {"constant": states["constant"] + shifts - carried}

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        terms, factor = self._terms(states), _cholesky(states["covariance"])

        def mean(chosen: np.ndarray, context: Context) -> np.ndarray:
            lags = context.lags.reshape(len(chosen), self.order * self.columns)
            return terms[chosen, :, 0] + np.einsum("sct,st->sc", terms[chosen, :, 1:], lags)

        def draw(chosen: np.ndarray, context: Context, random: np.random.Generator) -> np.ndarray:
            noise = random.standard_normal((len(chosen), self.columns))
            return mean(chosen, context) + np.einsum("sij,sj->si", factor[chosen], noise)

        return Predictive(
            mean, draw, lambda chosen, context, values: ndtr((values - mean(chosen, context)) / states["sd"][chosen])
        )

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """The level is the prediction at the series' usual values, since a constant trades off against the lags."""
        sd, terms, (first, second) = states["sd"], self._terms(states), np.tril_indices(self.columns, -1)
        constant, lags = terms[..., 0], terms[..., 1:].reshape(len(sd), self.columns, self.order, self.columns)
        usual = np.exp(occupancy @ np.log(sd) / occupancy.sum())
        mean_lags, mean_constant = (np.average(own, 0, occupancy) for own in (lags.sum(axis=2), constant))
        level = constant + lags.sum(axis=2) @ np.linalg.lstsq(np.eye(self.columns) - mean_lags, mean_constant)[0]
        scaled = (lags * usual / usual[:, None, None]).reshape(len(sd), self.order * self.columns**2)
        correlations = states["covariance"][:, first, second] / (sd[:, first] * sd[:, second])
        return np.hstack([normal_signature(level, sd, occupancy), scaled, correlations])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * (self.columns * (self.columns + 3) / 2 + self.order * self.columns**2)


def intercept(constant: np.ndarray, lags: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The c of y − mean = c + Σ A·(lag − mean), from the constant of y = constant + Σ A·lag. Each has a row a state."""
    return constant - mean + np.einsum("slij,sj->si", lags, mean)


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
