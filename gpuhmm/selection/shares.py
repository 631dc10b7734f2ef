"""The kinds of value that are shares of something: proportions, and counts out of totals that say nothing."""

import numpy as np

from gpuhmm.families.multinomial import MOST_TOTAL
from gpuhmm.selection.choice import Choice

WIDE = 4  # the totals' ninth decile over their first, from which they vary widely
MOST_ERRORS = 3  # standard errors of autocorrelation, in totals that count as independent


def as_shares(values: np.ndarray) -> Choice | None:
    """The family for values of [step, column], if they are such shares."""
    rows = values[~np.isnan(values).any(axis=1)]
    if len(rows) < 3 or rows.min() < 0:
        return None
    if rows.shape[1] == 1:
        return Choice(("beta",)) if _pile_up_at_one(rows[:, 0]) else None
    return Choice(("multinomial",)) if (rows % 1 == 0).all() and _say_nothing(rows.sum(axis=1)) else None


def _pile_up_at_one(values: np.ndarray) -> bool:
    """Whether they end at 1, which is commoner than any value between, and by more than rounding would make it."""
    counts = np.unique(values[(values > 0) & (values < 1)], return_counts=True)[1]
    return bool(values.max() == 1 and len(counts) > 2 and (values == 1).sum() > 2 * counts.max())


def _say_nothing(totals: np.ndarray) -> bool:
    """Whether they vary widely, far more than counts at one rate would, and yet don't last from step to step.

    Totals that last may be the regimes, which the multinomial would hide.
    """
    low, high = np.quantile(totals, [0.1, 0.9])
    if high < WIDE * low or totals.var() <= WIDE * totals.mean() or totals.max() > MOST_TOTAL:
        return False
    logs = np.log1p(totals) - np.log1p(totals).mean()
    return bool(abs(logs[1:] @ logs[:-1]) * np.sqrt(len(logs)) < MOST_ERRORS * logs @ logs)
