"""Whether a fitted model describes its series: the residuals' shape and autocorrelation, and the lengths of visits."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from gpuhmm.answers.residuals import DRAWS, uniform_residuals
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.inference.queries import Drawn
from gpuhmm.posterior.inferring import Case, in_groups
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.transitions.durations import stages_left, survival

LEVEL = 0.01  # of each of the three tests
LEAST_EFFECT = 0.005  # of a test's statistic for each point; a smaller fault passes, however sure it is
NEAR_LAGS = 4  # are tested together, and each later one by itself
LEAST_POINTS = 10
LEAST_PAIRS = 50  # at a later lag; the products of fewer are far from normal
COLUMNS = [
    *("fits_well", "shape_p", "autocorrelation_p", "visits_p"),
    *("skewness", "kurtosis", "autocorrelation", "worst_lag", "advice"),
]
OF_WINDOWS = (  # the advice for each test
    "the windows' residuals are not normal, so try a wider --window, or more states",
    "the windows' residuals are correlated, so try a wider --window, of whole periods",
    "visits are more or less regular in length than the model allows",
)
Test = tuple[float, bool]  # its p-value, and whether it fails
NOT_TESTED = np.nan, False


def check(stored: StoredFit, series: Names, backend: str) -> pd.DataFrame:
    """A series with no draws has blanks."""
    indices = stored.indices(series)
    geometric = stored.model.ordered and not stored.transitions.is_driven
    found = {}
    for group in in_groups(stored.own_cases(indices, DRAWS)):
        paths = stored.paths(group if geometric else [], backend, 1)
        visits = {case.place: _visits(stored, case, drawn) for case, drawn in paths}
        for case, levels in uniform_residuals(stored, group, backend):
            found[case.place] = _row(stored, case, levels.T, visits.get(case.place, NOT_TESTED))
    table = pd.DataFrame([found.get(index, {}) for index in indices], columns=COLUMNS)
    table = table.astype({"fits_well": "boolean", "worst_lag": "Int64"})
    return pd.concat([pd.DataFrame({"series": [stored.names[index] for index in indices]}), table], axis=1)


def _row(stored: StoredFit, case: Case, levels: np.ndarray, visits: Test) -> dict[str, Any]:
    """`levels` has each column's uniform residuals. The figures are of the column that does worst."""
    shapes = [_smooth_test([own[~np.isnan(own)]], 4, len(levels)) for own in levels]
    scores = ndtri(levels)
    windows = stored.windows(case)
    lags = int(windows.lengths.max()) // 2
    correlations, counts = zip(*(autocorrelations(own, windows.lengths, lags) for own in scores), strict=True)
    orders, worst_lags = zip(*map(partial(order_test, tests=len(levels)), correlations, counts), strict=True)
    worst = _worst(shapes)
    slowest = _worst(orders)
    tests = shapes[worst], orders[slowest] if stored.model.ordered else NOT_TESTED, visits
    skewness, kurtosis = _standard_moments(scores[worst][~np.isnan(scores[worst])])
    family = stored.family_title(case.place)
    remedies = OF_WINDOWS if windows.width > 1 else _advice(stored, family, skewness, kurtosis, worst_lags[slowest])
    advice = "; ".join(text for text, (_, fails) in zip(remedies, tests, strict=True) if fails)
    figures = skewness, kurtosis, correlations[slowest][0], windows.width * worst_lags[slowest]
    return dict(zip(COLUMNS, [not advice, *(p for p, _ in tests), *figures, advice], strict=True))


def order_test(correlations: np.ndarray, counts: np.ndarray, tests: int) -> tuple[Test, int]:
    """A test of independence, and the lag that speaks most against it.

    Half of the test's level goes to the near lags. The later ones share the rest in proportion to 1 / lag, so that
    a long series' many lags cost little power at the short ones.
    """
    squares = counts * correlations**2
    near = _test(float(squares[:NEAR_LAGS].sum()), NEAR_LAGS, counts[0], 2 * tests)
    nearest = 1 + int(squares[:NEAR_LAGS].argmax())
    lags = 1 + NEAR_LAGS + np.flatnonzero(counts[NEAR_LAGS:] >= LEAST_PAIRS)
    if not len(lags):
        return near, nearest
    lag = int(lags[np.argmax(squares[lags - 1] - 2 * np.log(lags))])  # a χ² tail halves with each 2 log 2
    far = _test(float(squares[lag - 1]), 1, counts[0], 2 * tests * lag * (1 / lags).sum())
    test = min(near[0], far[0]), near[1] or far[1]
    return test, lag if far[0] < near[0] else nearest


def _worst(tests: Sequence[Test]) -> int:
    return min(range(len(tests)), key=lambda place: tests[place][0] if tests[place][0] <= 1 else 1)


def _standard_moments(values: np.ndarray) -> tuple[float, float]:
    """The skewness and the kurtosis."""
    if len(values) < 3:
        return np.nan, np.nan
    centred = values - values.mean()
    squares = centred * centred
    variance = squares.mean()
    return squares @ centred / len(values) / variance**1.5, squares @ squares / len(values) / variance**2


def _test(statistic: float, degrees: int, points: float, tests: float = 1) -> Test:
    """Test a χ² statistic, with Bonferroni's correction for this many `tests`."""
    p = min(tests * float(chdtrc(degrees, statistic)), 1.0) if points >= LEAST_POINTS else np.nan
    return p, bool(p < LEVEL and statistic > LEAST_EFFECT * points)


def _smooth_test(samples: list[np.ndarray], degrees: int, tests: int = 1) -> Test:
    """Neyman's test of uniformity. Several samples that share their data have their components averaged."""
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


def autocorrelations(scores: np.ndarray, lengths: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """At each lag from 1, within sequences, and the number of pairs that each rests on."""
    lags = max(lags, NEAR_LAGS)
    seen = ~np.isnan(scores)
    centred = np.where(seen, scores - scores[seen].sum() / max(seen.sum(), 1), 0)
    sums, counts = _lagged_products(np.array([centred, seen]), lengths, lags)
    counts = np.rint(counts)
    variance = sums[0] / max(counts[0], 1)
    return np.where(counts > 0, sums / np.maximum(counts * variance, 1e-300), 0)[1:], counts[1:]


def _lagged_products(values: np.ndarray, lengths: np.ndarray, lags: int) -> np.ndarray:
    """[row, lag from 0]: their sums within sequences. Sequences of like lengths go through one Fourier transform."""
    sums = np.zeros((len(values), lags + 1))
    sizes = 2 ** np.ceil(np.log2(lengths + np.minimum(lengths, lags))).astype(int)
    for size in np.unique(sizes):
        own = lengths[sizes == size]
        padded = np.zeros((len(values), len(own), size))
        padded[:, np.arange(size) < own[:, None]] = values[:, ranges(starts_of(lengths)[sizes == size], own)]
        reach = min(lags + 1, own.max(), size - own.max() + 1)  # no product wraps round within this
        sums[:, :reach] += np.fft.irfft((np.abs(np.fft.rfft(padded)) ** 2).sum(axis=1), size)[:, :reach]
    return sums


def _visits(stored: StoredFit, case: Case, drawn: Iterator[Drawn]) -> Test:
    """In a path, each visit to a state should last as that draw says: for a geometric time, or for several in a row.

    One that its sequence cuts short is given a length at random. To leave those out would favour short visits. A
    sequence's first visit may be at any of its stages.
    """
    parameters = case.parameters
    random = stored.generator(case.data.names[0])
    owners = parameters.model_states
    sources, targets, chances = parameters.cells()
    exits = np.bincount(sources, chances * (owners[sources] != owners[targets]))
    endings = exits / np.maximum(np.bincount(sources, chances), 1e-300)
    left = np.ones(len(owners))
    if stored.transitions.durations.are_learned:
        endings = parameters.states["dwell_shape"] / parameters.states["dwell_mean"]
        left = stages_left(owners)
    lengths = stored.windows(case).lengths
    firsts = np.zeros(lengths.sum(), bool)
    firsts[starts_of(lengths)] = True
    samples = []
    for part in drawn:
        steps = part.paths.shape[1]
        paths = starts_of(parameters.k)[part.draws, None] + part.paths
        starts = np.flatnonzero(firsts | (np.diff(owners[paths], prepend=-1) != 0))
        stops = np.append(starts[1:], paths.size)
        entered = paths.ravel()[starts]
        reached, passed = survival(left[entered], endings[entered], stops - starts - np.array([[1], [0]]))
        levels = 1 - reached + random.random(len(starts)) * (reached - passed * ~firsts[stops % steps])
        samples += [levels[start:stop] for start, stop in pairwise([*np.flatnonzero(starts % steps == 0), len(starts)])]
    return _smooth_test(samples, 2)


def _advice(stored: StoredFit, family: str, skewness: float, kurtosis: float, lag: int) -> tuple[str, str, str]:
    """What to try if each of the three tests fails."""
    if "poisson" in family:
        shape = "the counts vary otherwise than a Poisson's, so try --family negative_binomial"
    elif kurtosis > 3.5 + 1.5 * skewness**2 and "student_t" not in family:
        shape = "the residuals have heavy tails, so try --family student_t"
    elif abs(skewness) > 0.3 and not {"gamma", "lognormal", "negative_binomial"} & {*family.split()}:
        shape = "the residuals are skewed, so try --family gamma or lognormal, or transform the values"
    else:
        shape = "the residuals are not normal, so try another family, or more states"
    lagged = "autoregressive" in family or "student_t " in family
    dynamics = "a higher order" if lagged else "--family autoregressive"
    order = f"neighbouring residuals are alike, so try {dynamics}, --season or a --covariate"
    if lag > NEAR_LAGS:
        order = (
            f"residuals {lag} steps apart are correlated, so try a --season, or the value from then as a --covariate"
        )
    visits = "visits are more or less regular in length than the model allows"
    durations = "--durations negative_binomial" + " in the finite model" * (stored.model.kind != "finite")
    remedies = "--season" if stored.transitions.phase_count else f"{durations}, --season, a --transition-covariate"
    return shape, order, f"{visits}, so try {remedies} or more states"
