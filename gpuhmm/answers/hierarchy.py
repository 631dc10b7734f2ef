"""The tree in which a series' states merge into regimes."""

import numpy as np
import pandas as pd

from gpuhmm.errors import InputError
from gpuhmm.models.model import Merged, Merging
from gpuhmm.posterior.stored_fit import Names, StoredFit

COLUMNS = {"series": str, "regimes": int, "strength": float, "prob": float}
ANY_CUT = Merging(regimes=1)  # the tree is the same under every rule, and this is the cheapest


def hierarchy(stored: StoredFit, series: Names) -> pd.DataFrame:
    if not isinstance(stored.model, Merged):
        raise InputError(f"the {stored.model.kind} model's states are never merged, so it has no hierarchy")
    indices = stored.indices(series)
    medians = {
        index: _median_strengths(found.strengths, stored.required_parameters(index).k_plus)
        for index, found in stored.hierarchies(indices, ANY_CUT)
    }
    shares = stored.shares("regimes")
    rows = [
        (stored.names[index], count, strength, shares[index, count] if count < shares.shape[1] else 0)
        for index in indices
        for count, strength in medians.get(index, {}).items()
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _median_strengths(strengths: np.ndarray, k_plus: np.ndarray) -> dict[int, float]:
    """By the number of regimes that a split makes, for the splits that at least half of the draws have."""
    by_draw = np.full((len(k_plus), k_plus.max()), np.nan)
    by_draw[np.arange(k_plus.max()) < k_plus[:, None]] = strengths
    usual = np.flatnonzero((~np.isnan(by_draw)).mean(axis=0) >= 0.5)
    return {int(place) + 1: float(np.nanmedian(by_draw[:, place])) for place in usual}
