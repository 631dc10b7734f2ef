"""Plots of the number of regimes, and of the chains."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpuhmm.answers.plots.style import ABOVE, INK, LEGEND, MAIN, MUTED, SECOND, Axes, colour, one_series, prepared
from gpuhmm.answers.tables import Tables
from gpuhmm.models.unknown_k import UnknownK

MOST_CHAINS = 8
WEAKEST = 0.01  # the least strength that a plot shows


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


def hierarchy(table: pd.DataFrame, regimes: int, axes: Axes = None) -> Axes:
    """The strength of each of one series' splits, with the cut at so many regimes. `table` is from `Fit.hierarchy`."""
    axes = prepared(axes)
    counts = one_series(table, "strength", "hierarchy")["regimes"].to_numpy()
    strengths = np.maximum(table["strength"].to_numpy(), WEAKEST)
    axes.bar(counts, strengths, 0.6, color=[MAIN if count <= regimes else MUTED for count in counts], log=True)
    axes.axvline(regimes + 0.5, color=INK, linestyle="--", linewidth=1, label=f"the cut, at {regimes}")
    for count, strength, chance in zip(counts, strengths, table["prob"], strict=True):
        if chance >= 0.005:
            axes.text(count, strength, f"p = {chance:.2f}", ha="center", va="bottom", fontsize="small")
    axes.set_xlim(1.3, counts.max(initial=regimes) + 0.7)
    axes.set_ylim(strengths.min(initial=1) / 2, 4 * strengths.max(initial=10))
    axes.set(xlabel="number of regimes that the split makes", ylabel="strength")
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(**ABOVE)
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
