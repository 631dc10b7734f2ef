"""Multinomial emissions: how each step's total is shared among the value columns."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.data.covariates import TOTAL, with_totals
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, floats, fma, inlined, where
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.special import log_sum
from gpuhmm.device.variates import draw_log_gamma
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.families.binomial import binomial_cdf
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import Family
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.supports import SUPPORTS
from gpuhmm.variables import Arrays, Variables, by_column, summing_to_one

MOST_TOTAL = 1e6  # float32 densities of a larger one could be out by a tenth of a nat


@dataclass(frozen=True, kw_only=True)
class Multinomial(Family):
    """The columns' shares ~ Dirichlet(concentration, ...). Each step's total is taken as given."""

    name = "multinomial"
    is_joint = True

    concentration: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_terms:
            raise InputError("the multinomial family takes no covariates or season, and has no parameter to share")
        fields.number("concentration", self.concentration, 1e-6)

    def accept(self, dataset: Dataset) -> Dataset:
        return with_totals(dataset)

    def emission(self, dataset: Dataset) -> Emission:
        if len(dataset.columns) < 2:
            raise InputError("the multinomial family is for all the value columns together, and needs two or more")
        return _Shares(self, dataset.covariate_labels.index(TOTAL))


@dataclass(frozen=True)
class _Shares(Emission):
    family: Multinomial
    place: int  # of the total, among the covariates

    is_discrete = True
    givable = ("share",)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        shares = shaped(given, "share", column=len(dataset.columns)).values
        return Held(self, by_column(share=summing_to_one("share", shares)))

    @property
    def has_context(self) -> bool:
        return True

    def parts(self, dataset: Dataset) -> list[Part]:
        count = len(dataset.columns)
        for column in range(count):
            SUPPORTS["counts"].check(dataset.column(column), "multinomial")
        for row in np.flatnonzero(dataset.values.sum(axis=1) > MOST_TOTAL)[:1]:
            raise InputError(f"{dataset.locate(row)}: the counts add up to over {MOST_TOTAL:,.0f}, which is the limit")
        return [Part((__name__,), count, count, FIRST_FIELD + count, count, count, count)]

    def observed(self, series: Dataset) -> np.ndarray:
        """A step counts as missing if any of its cells is, or if its total is 0."""
        return series.values.sum(axis=1) > 0

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        if not len(counts := series.values[self.observed(series)]):
            raise SeriesError("no step has all its counts, and a total above 0")
        usual = counts.mean(axis=0) + 1 / len(counts)
        return by_column(concentration=np.full(len(usual), float(self.family.concentration)), usual_count=usual)

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        features, offsets = self.observe(series, resolved)
        logs = _usual_logs(resolved)
        prior = np.concatenate([[resolved["concentration"][0], 0, 0], logs])
        positions = np.sqrt(features / features.sum(axis=1, keepdims=True))
        return Encoded(features, positions, prior, 0 * logs, logs, offsets.sum())

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return by_column(share=np.exp(parameters))

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        counts = np.where(self.observed(series)[:, None], series.values, np.nan)
        ways = gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)
        return counts, np.nan_to_num(ways + counts @ _usual_logs(resolved))

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return LOG2E * (np.log(np.maximum(states["share"], 1e-300)) - _usual_logs(resolved))

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        shares = states["share"] / states["share"].sum(axis=1, keepdims=True)

        def totals(context: Context) -> np.ndarray:
            return np.nan_to_num(context.covariates[:, [self.place]], nan=resolved["usual_count"].sum().round())

        def draw(chosen: np.ndarray, context: Context, random: np.random.Generator) -> np.ndarray:
            return 1.0 * random.multinomial(totals(context)[:, 0].astype(np.int64), shares[chosen])

        def cdf(chosen: np.ndarray, context: Context, values: np.ndarray) -> np.ndarray:
            return binomial_cdf(values, shares[chosen], totals(context))

        return Predictive(lambda chosen, context: totals(context) * shares[chosen], draw, cdf)

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """Those of a step with the usual total."""
        return np.sqrt(resolved["usual_count"].sum() * states["share"] * (1 - states["share"]))

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(resolved["usual_count"].sum() * states["share"])

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states * (len(resolved["usual_count"]) - 1)


def _usual_logs(resolved: Arrays) -> np.ndarray:
    return np.log(resolved["usual_count"] / resolved["usual_count"].sum())


# Parameters are the logs of the shares, and statistics the counts' sums. Coefficients are the log2 shares less the
# series' usual ones, which follow the prior's other fields; that keeps the densities small, and so precise.


@inlined
def log_density(coefficients: Pointer, observation: Pointer, columns: int) -> Vector:
    total = floats(0)
    for column in range(columns):
        total = fma(coefficients[column], observation[column], total)
    return where(observation[0] == observation[0], total, 0)


deal_density = log_density


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int, threads: int, columns: int) -> None:
    for column in range(thread, columns, threads):
        if observation[column] == observation[column]:
            statistics[column] += observation[column]


@inlined
def draw(
    statistics: Pointer,
    priors: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
    columns: int,
) -> None:
    for column in range(columns):
        parameters[column] = draw_log_gamma(priors[SHAPE] + statistics[column], stream, k, column)
    log_total = log_sum(parameters, columns)
    for column in range(columns):
        parameters[column] -= log_total
        coefficients[column] = LOG2E * (parameters[column] - priors[FIRST_FIELD + column])


@inlined
def log_marginal(statistics: Pointer, priors: Pointer, columns: int) -> float:
    total = math.lgamma(priors[SHAPE] * columns) - columns * math.lgamma(priors[SHAPE])
    mass = 0.0
    for column in range(columns):
        mass += priors[SHAPE] + statistics[column]
        total += math.lgamma(priors[SHAPE] + statistics[column])
    return total - math.lgamma(mass)


@inlined
def estimate(statistics: Pointer, priors: Pointer, coefficients: Pointer, columns: int) -> None:
    mass = 0.0
    for column in range(columns):
        mass += priors[SHAPE] + statistics[column]
    for column in range(columns):
        coefficients[column] = LOG2E * (
            math.log((priors[SHAPE] + statistics[column]) / mass) - priors[FIRST_FIELD + column]
        )
