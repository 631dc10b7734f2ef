"""A point's curvature in two predictors, from its score for each. It only shapes proposals, and is never negative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuhmm.device.expressions import ZERO, Expression, derivative

Scores = dict[Expression, Expression]
Curvature = Callable[[Scores, Expression, Expression], Expression]
OBSERVED_SHARE = 0.75  # of the blend


def blended(scores: Scores, first: Expression, second: Expression) -> Expression:
    """It is the information on average. The scores' outer product keeps far points' steps short."""
    outer = (1 - OBSERVED_SHARE) * scores[first] * scores[second]
    if first is not second:
        return outer
    return np.maximum(-OBSERVED_SHARE * derivative(scores[first], first), 0) + outer


def exact(scores: Scores, first: Expression, second: Expression) -> Expression:
    """For a density that is concave in its predictors."""
    return -derivative(scores[first], second)


def bold(scores: Scores, first: Expression, second: Expression) -> Any:
    """For a state whose spread may be given. It then can't widen to reach far points, so its steps must be long."""
    if first is not second:
        return ZERO
    observed = exact(scores, first, first)
    return np.where(observed > 0, observed, scores[first] * scores[first])
