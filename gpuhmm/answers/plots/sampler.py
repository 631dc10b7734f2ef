"""Plots of the number of regimes, and of the chains."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpuhmm.answers.plots.style import LEGEND, MAIN, MUTED, SECOND, Axes, colour, prepared
from gpuhmm.answers.tables import Tables
from gpuhmm.models.unknown_k import UnknownK

MOST_CHAINS = 8


def state_counts(fit: Tables, series: str, axes: Axes = None) -> Axes:
    """The probability of each number of regimes, beside p(K+), and the prior on K where there is one."""
    axes = prepared(axes)
    regimes, k_plus = (fit.distribution(name).loc[str(series)] for name in ("regimes", "k_plus"))
    last = int(k_plus.index[k_plus.cumsum() >= 0.99][0]) + 1
    axes.bar(regimes.index - 0.2, regimes, 0.4, color=MAIN, label="regimes")
    axes.bar(k_plus.index + 0.2, k_plus, 0.4, color=SECOND, label="K+, visited states")
    if isinstance(fit.model, UnknownK):
        prior = np.exp(fit.model.log_k_prior())
        axes.plot(np.arange(len(prior)) + 1, prior, "o-", color=MUTED, markersize=3, linewidth=1, label="prior on K")
    axes.set(xlim=(0.4, last + 0.6), ylim=(0, 1.45 * max(k_plus.max(), regimes.max(), 0.4)))
    axes.set(xlabel="number", ylabel="probability")
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1, axes.get_ylim()[1])])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right", **LEGEND)
    return axes


def trace(fit: Tables, series: str, quantity: str = "k_plus", axes: Axes = None) -> Axes:
    """The first chains' draws of a quantity in `Fit.posterior`."""
    axes = prepared(axes)
    draws = fit.posterior[quantity][:MOST_CHAINS, :, fit.series.index(str(series))]
    whole = draws.dtype.kind == "i"
    for chain, values in enumerate(draws):
        axes.plot(values + whole * 0.06 * (chain - (len(draws) - 1) / 2), color=colour(chain), linewidth=0.5, alpha=0.7)
    axes.set(xlabel="draw", ylabel={"k_plus": "K+", "log_likelihood": "log-likelihood"}.get(quantity, quantity))
    if whole:
        axes.set_ylim(draws.min() - 0.5, draws.max() + 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=whole, min_n_ticks=1))
    return axes


def overview(summary: pd.DataFrame, axes: Axes = None) -> Axes:
    """The series by their likeliest number of regimes, and by whether they converged.

    `summary` is from `Fit.summary`.
    """
    axes = prepared(axes)
    counts = pd.crosstab(summary["regimes"], summary["status"])
    below = np.zeros(len(counts))
    for status, heights in counts.items():
        tint = MAIN if status == "converged" else SECOND
        axes.bar(counts.index.astype(int), heights, bottom=below, color=tint, label=status)
        below += heights.to_numpy()
    axes.set(xlabel="likeliest number of regimes", ylabel="series")
    axes.set_xlim(0.4, axes.get_xlim()[1] + 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, **LEGEND)
    return axes
