"""The report's plots. Each draws on `axes`, or else on a new pyplot figure, and returns the axes."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpuhmm.answers.tables import Tables
from gpuhmm.errors import InputError
from gpuhmm.models.unknown_k import UnknownK

Axes = Any
MAIN, SECOND, INK, MUTED = "#2a6fbb", "#e69f00", "#222222", "#999999"
# Okabe and Ito's colours come first, as they suit colour-blind readers.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#b8a800"]
PALETTE += [matplotlib.colors.to_hex(matplotlib.colormaps["tab20b"](7 * index % 20)) for index in range(20)]
MOST_POINTS = 20_000
MOST_LABELS = 12
MOST_CHAINS = 8


def colour(state: int) -> str:
    return PALETTE[state % len(PALETTE)] if state >= 0 else MUTED


def regimes(states: pd.DataFrame, column: str | None = None, axes: Axes = None) -> Axes:
    """One series' values coloured by regime, with their mean level. `states` is from `Fit.states` or `Fit.decode`."""
    axes, states = _prepared(axes, (10, 3)), _one_series(states, "change_prob", "states")
    name = next(name for name in states if name.startswith("value")) if column is None else f"value[{column}]"
    shown = states.assign(place=_places(states, axes)).iloc[:: -(-len(states) // MOST_POINTS)]
    values, level = shown[name], name.replace("value", "level", 1)
    if isinstance(values.dtype, pd.CategoricalDtype):
        symbols, values = values.cat.categories, values.cat.codes.where(values.notna())
        every = -(-len(symbols) // MOST_LABELS)
        axes.set_yticks(range(0, len(symbols), every), map(repr, symbols[::every]), parse_math=False)
    elif level in shown:
        axes.plot(shown["place"], shown[level], color=INK, linewidth=0.7, alpha=0.7, label="mean level")
    for state, points in shown.groupby("state"):
        size = np.clip(3000 / len(shown), 2, 18)
        axes.scatter(
            points["place"], values[points.index], size, colour(state), linewidths=0, label=f"regime {state}", zorder=3
        )
    axes.set_ylabel(column or states.attrs.get("column", "value"), parse_math=False)
    if shown["state"].nunique() <= MOST_LABELS:
        legend = axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=MOST_LABELS + 1,
            frameon=False,
            borderaxespad=0,
            handletextpad=0.2,
            columnspacing=1,
            fontsize="small",
        )
        for handle in legend.legend_handles:
            getattr(handle, "set_sizes", len)([30])
    return axes


def changes(states: pd.DataFrame, axes: Axes = None) -> Axes:
    """The probability of a change at each of one series' time points."""
    axes, states = _prepared(axes, (10, 1.5)), _one_series(states, "change_prob", "states")
    likely = states["change_prob"].to_numpy() > 0.005
    axes.vlines(
        _places(states, axes)[likely],
        0,
        states["change_prob"][likely],
        color=INK,
        linewidth=np.clip(300 / len(states), 0.6, 2.5),
    )
    axes.set(ylim=(0, 1.05), yticks=(0, 1), ylabel="p(change)")
    return axes


def state_counts(fit: Tables, series: str, axes: Axes = None) -> Axes:
    """The probability of each number of regimes, beside p(K+), and the prior on K where there is one."""
    axes, (regimes, k_plus) = (
        _prepared(axes),
        (fit.distribution(name).loc[str(series)] for name in ("regimes", "k_plus")),
    )
    last = int(k_plus.index[k_plus.cumsum() >= 0.99][0]) + 1
    axes.bar(regimes.index - 0.2, regimes, 0.4, color=MAIN, label="regimes")
    axes.bar(k_plus.index + 0.2, k_plus, 0.4, color=SECOND, label="K+, visited states")
    if isinstance(fit.model, UnknownK):
        prior = np.exp(fit.model.log_k_prior())
        axes.plot(np.arange(len(prior)) + 1, prior, "o-", color=MUTED, markersize=3, linewidth=1, label="prior on K")
    axes.set(
        xlim=(0.4, last + 0.6),
        ylim=(0, 1.45 * max(k_plus.max(), regimes.max(), 0.4)),
        xlabel="number",
        ylabel="probability",
    )
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1, axes.get_ylim()[1])])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, fontsize="small", loc="upper right")
    return axes


def trace(fit: Tables, series: str, quantity: str = "k_plus", axes: Axes = None) -> Axes:
    """The first chains' draws of a quantity in `Fit.posterior`."""
    axes, draws = _prepared(axes), fit.posterior[quantity][:MOST_CHAINS, :, fit.series.index(str(series))]
    whole = draws.dtype.kind == "i"
    for chain, values in enumerate(draws):
        axes.plot(values + whole * 0.06 * (chain - (len(draws) - 1) / 2), color=colour(chain), linewidth=0.5, alpha=0.7)
    axes.set(xlabel="draw", ylabel={"k_plus": "K+", "log_likelihood": "log-likelihood"}.get(quantity, quantity))
    if whole:
        axes.set_ylim(draws.min() - 0.5, draws.max() + 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=whole, min_n_ticks=1))
    return axes


def transitions(table: pd.DataFrame, axes: Axes = None) -> Axes:
    """One series' mean transition matrix. `table` is from `Fit.transitions`."""
    axes, matrix = (
        _prepared(axes),
        _one_series(table, "to_state", "transitions")
        .pivot(index="from_state", columns="to_state", values="prob")
        .to_numpy(),
    )
    axes.imshow(np.sqrt(matrix), cmap="Blues", vmin=0, vmax=1.1)  # the root brings out the rare moves
    for (row, column), value in np.ndenumerate(matrix) if len(matrix) <= 7 else ():
        text = f"{value:.{3 if len(matrix) <= 4 else 2}f}".removeprefix("0")
        axes.text(column, row, text, ha="center", va="center", color="white" if value > 0.45 else INK, fontsize="small")
    ticks = range(0, len(matrix), -(-len(matrix) // MOST_LABELS))
    axes.set(xlabel="to regime", ylabel="from regime", xticks=ticks, yticks=ticks)
    return axes


def overview(summary: pd.DataFrame, axes: Axes = None) -> Axes:
    """The series by their likeliest number of regimes, and by whether they converged.

    `summary` is from `Fit.summary`.
    """
    axes, counts = _prepared(axes), pd.crosstab(summary["regimes"], summary["status"])
    below = np.zeros(len(counts))
    for status, heights in counts.items():
        axes.bar(
            counts.index.astype(int),
            heights,
            bottom=below,
            color=MAIN if status == "converged" else SECOND,
            label=status,
        )
        below += heights.to_numpy()
    axes.set(xlabel="likeliest number of regimes", ylabel="series")
    axes.set_xlim(0.4, axes.get_xlim()[1] + 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.legend(frameon=False, fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return axes


def _prepared(axes: Axes, size: tuple[float, float] = (4.5, 3)) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _one_series(table: Any, column: str, method: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or column not in table or table["series"].nunique() > 1:
        raise InputError(f"this plots one series' {method}, as fit.{method}(name) gives them")
    return table


def _places(states: pd.DataFrame, axes: Axes) -> np.ndarray:
    """Along the axis: the times, or for several sequences, the steps end to end with a line between each two."""
    starts = np.flatnonzero(np.diff(pd.factorize(states["sequence"])[0])) + 0.5
    if len(starts) <= 100:
        axes.vlines(starts, 0, 1, transform=axes.get_xaxis_transform(), color=MUTED, linewidth=0.5) if len(
            starts
        ) else None
    return np.arange(len(states)) if len(starts) else states["time"].to_numpy()
