"""Whether a fitted model describes its series: the residuals' shape and autocorrelation, and the lengths of visits."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from gpuhmm.answers.inferring import Case, in_groups
from gpuhmm.answers.residuals import DRAWS, uniform_residuals
from gpuhmm.answers.source import Names, Source
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.inference.queries import Drawn

LEVEL = 0.01  # of each of the three tests
LEAST_EFFECT = 0.005  # of a test's statistic for each point; a smaller fault passes, however sure it is
LAGS, LEAST_POINTS = 4, 10
COLUMNS = ["fits_well", "shape_p", "autocorrelation_p", "visits_p", "skewness", "kurtosis", "autocorrelation", "advice"]
Test = tuple[float, bool]  # its p-value, and whether it fails
NOT_TESTED = np.nan, False


def check(source: Source, series: Names, backend: str) -> pd.DataFrame:
    """A series with no draws has blanks."""
    indices = source.indices(series)
    geometric = source.model.ordered and not source.switching.covariates
    found = {}
    for group in in_groups(source.own_cases(indices, DRAWS)):
        paths = source.paths(group if geometric else [], backend, 1)
        visits = {case.place: _visits(source, case, drawn) for case, drawn in paths}
        for case, levels in uniform_residuals(source, group, backend):
            found[case.place] = _row(source, case, levels.T, visits.get(case.place, NOT_TESTED))
    table = pd.DataFrame([found.get(index, {}) for index in indices], columns=COLUMNS).astype({"fits_well": "boolean"})
    return pd.concat([pd.DataFrame({"series": [source.names[index] for index in indices]}), table], axis=1)


def _row(source: Source, case: Case, levels: np.ndarray, visits: Test) -> dict[str, Any]:
    """`levels` has each column's uniform residuals. The figures are of the column that does worst."""
    shapes = [_smooth_test([own[~np.isnan(own)]], 4, len(levels)) for own in levels]
    scores = ndtri(levels)
    correlations, counts = zip(*(autocorrelations(own, case.data.lengths) for own in scores), strict=True)
    orders = [
        _test(float(own @ (count * own)), LAGS, count[0], len(levels))
        for own, count in zip(correlations, counts, strict=True)
    ]
    worst = _worst(shapes)
    slowest = _worst(orders)
    tests = shapes[worst], orders[slowest] if source.model.ordered else NOT_TESTED, visits
    skewness, kurtosis = _standard_moments(scores[worst][~np.isnan(scores[worst])])
    family = source.choices[case.place] or source.model.emission.title
    advice = "; ".join(
        text for text, (_, fails) in zip(_advice(family, skewness, kurtosis), tests, strict=True) if fails
    )
    return dict(
        zip(
            COLUMNS,
            [not advice, *(p for p, _ in tests), skewness, kurtosis, correlations[slowest][0], advice],
            strict=True,
        )
    )


def _worst(tests: list[Test]) -> int:
    return min(range(len(tests)), key=lambda place: tests[place][0] if tests[place][0] <= 1 else 1)


def _standard_moments(values: np.ndarray) -> tuple[float, float]:
    """The skewness and the kurtosis."""
    if len(values) < 3:
        return np.nan, np.nan
    centred = values - values.mean()
    squares = centred * centred
    variance = squares.mean()
    return squares @ centred / len(values) / variance**1.5, squares @ squares / len(values) / variance**2


def _test(statistic: float, degrees: int, points: float, tests: int = 1) -> Test:
    """Of a χ² statistic, allowing for so many like tests."""
    p = min(tests * float(chdtrc(degrees, statistic)), 1.0) if points >= LEAST_POINTS else np.nan
    return p, bool(p < LEVEL and statistic > LEAST_EFFECT * points)


def _smooth_test(samples: list[np.ndarray], degrees: int, tests: int = 1) -> Test:
    """Neyman's, of uniform values. Several samples that share their data have their components averaged."""
    components = sum(_legendre_components(own, degrees) for own in samples) / len(samples)
    points = sum(map(len, samples)) / len(samples)
    return _test(float(np.dot(components, components)), degrees, points, tests)


@compiled
def _legendre_components(levels: np.ndarray, degrees: int) -> np.ndarray:
    """For uniform levels they are independent standard normals."""
    sums = np.zeros(degrees)
    for level in levels:
        x = 2 * level - 1
        before = 1.0
        term = x
        for degree in range(1, degrees + 1):
            sums[degree - 1] += term
            before, term = term, ((2 * degree + 1) * x * term - degree * before) * (1 / (degree + 1))
    for degree in range(1, degrees + 1):
        sums[degree - 1] *= np.sqrt((2 * degree + 1) / max(len(levels), 1))
    return sums


def autocorrelations(scores: np.ndarray, lengths: np.ndarray, lags: int = LAGS) -> tuple[np.ndarray, np.ndarray]:
    """At each lag from 1, within sequences, and the number of pairs that each rests on."""
    seen = scores[~np.isnan(scores)]
    sums, counts = _lagged_products(scores - seen.sum() / max(len(seen), 1), lengths, lags)
    return sums[1:] / np.maximum(counts[1:] * (sums[0] / max(counts[0], 1)), 1e-300), counts[1:]


@compiled
def _lagged_products(values: np.ndarray, lengths: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Their sums at each lag from 0, and how many there are."""
    sums = np.zeros(lags + 1)
    counts = np.zeros(lags + 1, np.int64)
    start = 0
    for length in lengths:
        for step in range(length):
            for lag in range(min(lags, step) + 1):
                product = values[start + step] * values[start + step - lag]
                if not np.isnan(product):
                    sums[lag] += product
                    counts[lag] += 1
        start += length
    return sums, counts


def _visits(source: Source, case: Case, drawn: Iterator[Drawn]) -> Test:
    """In a path, each visit to a state should be geometric, with that draw's chance of staying.

    One that its sequence cuts short is given a length at random. To leave those out would favour short visits.
    """
    sources, targets, chances = case.parameters.cells()
    random = np.random.default_rng(series_key(source.settings.seed, case.data.names[0]))
    stays = chances[sources == targets] / np.maximum(np.bincount(sources, chances), 1e-300)
    firsts = np.zeros(len(case.data.times), bool)
    firsts[starts_of(case.data.lengths)] = True
    samples = []
    for part in drawn:
        steps = part.paths.shape[1]
        begins = np.tile(firsts, (len(part.paths), 1))
        begins[:, 1:] |= part.paths[:, 1:] != part.paths[:, :-1]
        starts = np.flatnonzero(begins)
        stops = np.append(starts[1:], begins.size)
        stay = stays[starts_of(case.parameters.k)[part.draws][starts // steps] + part.paths.ravel()[starts]]
        reached = stay ** (stops - starts - 1)
        levels = 1 - reached * (1 - random.random(len(stay)) * np.where(firsts[stops % steps], 1, 1 - stay))
        samples += [levels[start:stop] for start, stop in pairwise([*np.flatnonzero(starts % steps == 0), len(starts)])]
    return _smooth_test(samples, 2)


def _advice(family: str, skewness: float, kurtosis: float) -> tuple[str, str, str]:
    """For each test, if it fails."""
    if "poisson" in family:
        shape = "the counts vary otherwise than a Poisson's, so try --family negative_binomial"
    elif kurtosis > 3.5 + 1.5 * skewness**2 and "student_t" not in family:
        shape = "the residuals have heavy tails, so try --family student_t"
    elif abs(skewness) > 0.3 and not {"gamma", "lognormal", "negative_binomial"} & {*family.split()}:
        shape = "the residuals are skewed, so try --family gamma or lognormal, or transform the values"
    else:
        shape = "the residuals are not normal, so try another family, or more states"
    lagged = "autoregressive" in family or "student_t " in family
    return (
        shape,
        f"neighbouring residuals are alike, so try {'a higher order' if lagged else '--family autoregressive'}, "
        f"--season or a --covariate",
        "visits are more or less regular in length than the model allows, so try --season, a "
        "--transition-covariate or more states",
    )
