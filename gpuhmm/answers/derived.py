"""Covariates that are worked out from others, such as a square or a product, and so can't be held while those vary."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.polynomial import Polynomial

MISFIT = 1e-3  # the share of a derived covariate's variance that its formula may leave, as rounding does
HIGHEST_DEGREE = 8
ROWS_FOR_A_TERM = 5  # different values of a covariate, or any column could pass for a polynomial in it
SAMPLED_ROWS = 5000
Formula = Callable[[np.ndarray], np.ndarray]  # from [setting, covariate]


def completed(settings: np.ndarray, data: np.ndarray, places: list[int], means: np.ndarray) -> np.ndarray:
    """[setting, covariate], with a value at each of these places where it had NaN.

    A covariate that the `data` shows to be derived from others follows them, and the rest are at their means.
    """
    data = data[~np.isnan(data[:, places]).any(axis=1)]
    data = data[:: 1 + len(data) // SAMPLED_ROWS]
    known = [place for place in places if not np.isnan(settings[:, place]).any()]
    waiting = [place for place in places if place not in known]
    settings = settings.copy()
    while waiting:
        formulas = ((place, formula) for place in waiting if (formula := _formula(data, place, known)))
        place, formula = next(formulas, None) or (_root(data, waiting, known), None)
        settings[:, place] = formula(settings) if formula else means[place]
        waiting.remove(place)
        known.append(place)
    return settings


def _root(data: np.ndarray, waiting: list[int], known: list[int]) -> int:
    """The first of those from which most others follow, as x comes before its square."""
    return max(
        waiting, key=lambda root: sum(bool(_formula(data, one, [*known, root])) for one in waiting if one != root)
    )


def _formula(data: np.ndarray, place: int, known: list[int]) -> Formula | None:
    """That gives this covariate from one of the known ones, or as the product of two."""
    target = data[:, place]
    if len(target) < 2 * ROWS_FOR_A_TERM or not np.ptp(target):
        return None
    for one, other in combinations(known, 2):
        if _explains(data[:, one] * data[:, other], target):
            return lambda settings: settings[:, one] * settings[:, other]
    for one in known:
        if curve := _curve(data[:, one], target):
            return lambda settings: curve(settings[:, one])
    return None


def _curve(x: np.ndarray, y: np.ndarray) -> Formula | None:
    """A polynomial, which can go beyond the data; or any function that only rises or only falls, such as a step."""
    values, firsts, owners = np.unique(x, return_index=True, return_inverse=True)
    if len(values) < 3:
        return None  # two indicators may exclude one another without either being derived
    for degree in range(1, min(HIGHEST_DEGREE, len(values) - 1, len(x) // ROWS_FOR_A_TERM - 1) + 1):
        if _explains((polynomial := Polynomial.fit(x, y, degree))(x), y):
            return polynomial
    steps = np.diff(y[firsts])
    if (y[firsts][owners] == y).all() and ((steps >= 0).all() or (steps <= 0).all()):
        return lambda points: np.interp(points, values, y[firsts])
    return None


def _explains(fitted: np.ndarray, target: np.ndarray) -> bool:
    return bool(np.mean((fitted - target) ** 2) < MISFIT * target.var())
