"""Whether a fitted model describes its series: the residuals' shape and autocorrelation, and the lengths of visits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc, ndtri

from gpuhmm.answers.residuals import DRAWS, uniform_residuals
from gpuhmm.answers.source import Case, Names, Source
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.inference.replay import Drawn

LEVEL = 0.01  # of each of the three tests
LEAST_EFFECT = 0.005  # of a test's statistic for each point; a smaller fault passes, however sure it is
LAGS, LEAST_POINTS = 4, 10
COLUMNS = ["fits_well", "shape_p", "autocorrelation_p", "visits_p", "skewness", "kurtosis", "autocorrelation", "advice"]
Test = tuple[float, bool]  # its p-value, and whether it fails


def check(source: Source, series: Names, backend: str) -> pd.DataFrame:
    """A series with no draws has blanks."""
    indices = source.indices(series)
    found = {
        case.place: _row(source, case, drawn)
        for case, drawn in source.paths(source.own_cases(indices, DRAWS), backend, 1)
    }
    table = pd.DataFrame([found.get(index, {}) for index in indices], columns=COLUMNS).astype({"fits_well": "boolean"})
    return pd.concat([pd.DataFrame({"series": [source.names[index] for index in indices]}), table], axis=1)


def _row(source: Source, case: Case, drawn: Iterator[Drawn]) -> dict[str, Any]:
    """The figures are of the column that does worst."""
    levels = uniform_residuals(source, case).T
    shapes, scores = [_smooth_test(own[~np.isnan(own)][None], 4, len(levels)) for own in levels], ndtri(levels)
    correlations, counts = zip(*(autocorrelations(own, case.data.lengths) for own in scores), strict=True)
    orders = [
        _test(float(own @ (count * own)), LAGS, count[0], len(levels))
        for own, count in zip(correlations, counts, strict=True)
    ]
    worst, slowest = (int(np.argmin([np.nan_to_num(p, nan=1) for p, _ in tests])) for tests in (shapes, orders))
    ordered, driven = source.model.ordered, source.switching.covariates
    tests = (
        shapes[worst],
        orders[slowest] if ordered else (np.nan, False),
        _visits(source, case, drawn) if ordered and not driven else (np.nan, False),
    )
    own = scores[worst][~np.isnan(scores[worst])]
    skewness, kurtosis = (
        np.mean(((own - own.mean()) / own.std()) ** power) if len(own) > 2 else np.nan for power in (3, 4)
    )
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


def _test(statistic: float, degrees: int, points: float, tests: int = 1) -> Test:
    """Of a χ² statistic, allowing for so many like tests."""
    p = min(tests * float(chdtrc(degrees, statistic)), 1.0) if points >= LEAST_POINTS else np.nan
    return p, bool(p < LEVEL and statistic > LEAST_EFFECT * points)


def _smooth_test(samples: Any, degrees: int, tests: int = 1) -> Test:
    """Neyman's, of uniform values. Several samples that share their data have their components averaged."""
    points = float(np.mean([len(own) for own in samples]))
    parts = [legvander(2 * own - 1, degrees)[:, 1:].sum(axis=0) / np.sqrt(max(len(own), 1)) for own in samples]
    return _test(float(np.mean(parts, axis=0) ** 2 @ (2 * np.arange(degrees) + 3)), degrees, points, tests)


def autocorrelations(scores: np.ndarray, lengths: np.ndarray, lags: int = LAGS) -> tuple[np.ndarray, np.ndarray]:
    """At each lag from 1, within sequences, and the number of pairs that each rests on."""
    seen, within = ~np.isnan(scores), ranges(0 * lengths, lengths)
    centred = np.where(seen, scores - (scores[seen].mean() if seen.any() else 0), 0)
    pairs = [seen[lag:] & seen[:-lag] & (within[lag:] >= lag) for lag in range(1, lags + 1)]
    counts, variance = np.array([own.sum() for own in pairs]), centred @ centred / max(seen.sum(), 1)
    sums = np.array([(centred[lag:] * own) @ centred[:-lag] for lag, own in enumerate(pairs, 1)])
    return sums / np.maximum(counts * variance, 1e-300), counts


def _visits(source: Source, case: Case, drawn: Iterator[Drawn]) -> Test:
    """In a path, each visit to a state should be geometric, with that draw's chance of staying.

    One that its sequence cuts short is given a length at random. To leave those out would favour short visits.
    """
    (sources, targets, chances), random = (
        case.parameters.cells(),
        np.random.default_rng(series_key(source.settings.seed, case.data.names[0])),
    )
    stays, samples = chances[sources == targets] / np.maximum(np.bincount(sources, chances), 1e-300), []
    firsts = ranges(0 * case.data.lengths, case.data.lengths) == 0
    for path in (path for part in drawn for path in starts_of(case.parameters.k)[part.draws, None] + part.paths):
        starts = np.flatnonzero(firsts | (np.diff(path, prepend=-1) != 0))
        cut, stay = np.append(firsts[starts[1:]], True), stays[path[starts]]
        reached = stay ** (np.diff(starts, append=len(path)) - 1)
        samples.append(1 - reached * (1 - random.random(len(stay)) * np.where(cut, 1, 1 - stay)))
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
