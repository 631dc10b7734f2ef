"""Plots along time."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import dates

from gpuhmm.answers.plots.style import (
    INK,
    MAIN,
    MOST_LABELS,
    MUTED,
    Axes,
    colour,
    legend_above,
    one_series,
    order_of,
    prepared,
    title,
)
from gpuhmm.errors import InputError

MOST_POINTS = 20_000
MOST_MEMBERS = 50  # that a heat map names
MOST_CELLS = 2000  # rows or columns of a heat map
MOST_BINS = 80
LEAST_LEVELS = 0.2  # the levels' standard deviation, beside the values'


def regimes(states: pd.DataFrame, column: str | None = None, axes: Axes = None) -> Axes:
    """One series' values with its regimes shaded. `states` is from `Fit.states` or `Fit.decode`.

    The mean level is drawn only if it tells the regimes apart, as it doesn't those of volatility.
    """
    axes = prepared(axes, (10, 3))
    states = one_series(states, "change_prob", "states")
    name = next(name for name in states if name.startswith("value")) if column is None else f"value[{column}]"
    shown = states.assign(place=_places(states, axes)).iloc[:: -(-len(states) // MOST_POINTS)]
    values = shown[name]
    level = name.replace("value", "level", 1)
    order = order_of(states)
    if isinstance(values.dtype, pd.CategoricalDtype):
        symbols = values.cat.categories
        values = values.cat.codes.where(values.notna())
        every = -(-len(symbols) // MOST_LABELS)
        axes.set_yticks(range(0, len(symbols), every), map(repr, symbols[::every]), parse_math=False)
    elif level in shown and not shown[level].std() < LEAST_LEVELS * values.std():
        axes.plot(shown["place"], shown[level], color=INK, linewidth=0.8, alpha=0.7, label="mean level", zorder=4)
    edges = _edges(shown["place"].to_numpy())
    size = np.clip(3000 / len(shown), 2, 14)
    for state, points in shown.groupby("state", observed=True):
        inside = np.repeat((shown["state"] == state).to_numpy(bool, na_value=False), 2)
        own = colour(state, order)
        axes.fill_between(edges, 0, 1, inside, color=own, alpha=0.14, linewidth=0, transform=axes.get_xaxis_transform())
        axes.scatter(points["place"], values[points.index], size, own, linewidths=0, label=title(state), zorder=3)
    axes.set_ylabel(column or states.attrs.get("column", "value"), parse_math=False)
    axes.margins(x=0.005)
    if 0 < shown["state"].nunique() <= MOST_LABELS:
        for handle in legend_above(axes).legend_handles:
            getattr(handle, "set_sizes", len)([30])
    return axes


def probabilities(states: pd.DataFrame, axes: Axes = None) -> Axes:
    """Every regime's probability, stacked. `states` is from `Fit.states` with `probabilities=True`."""
    axes = prepared(axes, (10, 1.5))
    states = one_series(states, "change_prob", "states")
    if not (order := [state for state in order_of(states) if f"p_{state}" in states]):
        raise InputError("this plots the regimes' probabilities, as fit.states(name, probabilities=True) gives them")
    shown = states.assign(place=_places(states, axes)).iloc[:: -(-len(states) // MOST_POINTS)]
    heights = np.repeat(shown[[f"p_{state}" for state in order]].to_numpy().T, 2, axis=1)
    colours = [colour(state, order) for state in order]
    axes.stackplot(_edges(shown["place"].to_numpy()), heights, colors=colours, alpha=0.8, linewidth=0)
    axes.set(ylim=(0, 1), yticks=(0, 1), ylabel="probability")
    axes.margins(x=0.005)
    return axes


def densities(states: pd.DataFrame, simulated: pd.DataFrame, column: str | None = None, axes: Axes = None) -> Axes:
    """A histogram of one series' values, with each regime's density. `simulated` is from `Fit.simulate`."""
    axes = prepared(axes, (10, 2.5))
    name = next(name for name in states if name.startswith("value")) if column is None else f"value[{column}]"
    seen = one_series(states, "change_prob", "states").dropna(subset=name)
    low, high = seen[name].quantile([0.002, 0.998])
    edges = np.linspace(low, high if high > low else low + 1, min(10 + round(len(seen) ** 0.5), MOST_BINS))
    if (seen[name] % 1 == 0).all():
        edges = np.arange(np.floor(low) - 0.5, high + 1, np.ceil(edges[1] - edges[0]))
    axes.hist(seen[name], edges, color=MUTED, alpha=0.4, label="values")
    for state, count in seen["state"].value_counts().sort_index().head(MOST_LABELS).items():
        own = simulated[name][simulated["state"].astype(str) == str(state)]
        heights = np.histogram(own.dropna(), edges)[0] * count / max(len(own), 1)
        axes.plot((edges[1:] + edges[:-1]) / 2, heights, color=colour(state, order_of(states)), label=title(state))
    axes.set_xlabel(column or states.attrs.get("column", "value"), parse_math=False)
    axes.set_ylabel("steps")
    legend_above(axes)
    return axes


def changes(states: pd.DataFrame, axes: Axes = None) -> Axes:
    """The probability of a change at each of one series' time points."""
    axes = prepared(axes, (10, 1.5))
    states = one_series(states, "change_prob", "states")
    likely = states["change_prob"].to_numpy() > 0.005
    width = np.clip(300 / len(states), 0.6, 2.5)
    axes.vlines(_places(states, axes)[likely], 0, states["change_prob"][likely], color=INK, linewidth=width)
    axes.set(ylim=(0, 1.05), yticks=(0, 1), ylabel="p(change)")
    return axes


def members(states: pd.DataFrame, axes: Axes = None) -> Axes:
    """A heat map of the likeliest regime, with a row for each member of a pooled fit, or for each series."""
    key = "sequence" if states["series"].nunique() == 1 else "series"
    rows, names = pd.factorize(states[key])
    order = order_of(states)
    axes = prepared(axes, (10, 4))
    stamps = np.unique(states["time"])
    aligned = len(stamps) <= 4 * np.bincount(rows).max()  # or else most of the map would be empty
    columns = np.searchsorted(stamps, states["time"]) if aligned else states.groupby(rows).cumcount().to_numpy()
    down = -(-len(names) // MOST_CELLS)
    across = -(-(columns.max() + 1) // MOST_CELLS)
    image = np.ones((rows.max() // down + 1, columns.max() // across + 1, 3))
    for state in order:
        own = (states["state"] == state).to_numpy(bool, na_value=False) & (rows % down == 0) & (columns % across == 0)
        image[rows[own] // down, columns[own] // across] = matplotlib.colors.to_rgb(colour(state, order))
        axes.scatter([], [], 30, colour(state, order), marker="s", label=title(state))
    axes.imshow(image, aspect="auto", interpolation="none", extent=(-0.5, columns.max() + 0.5, len(names) - 0.5, -0.5))
    every = -(-len(names) // MOST_MEMBERS)
    ticks = np.unique(np.linspace(0, columns.max(), 7).astype(int))
    labels = [str(name)[:30] for name in names[::every]]
    axes.set_yticks(range(0, len(names), every), labels, parse_math=False, fontsize="small")
    axes.set_xticks(ticks, pd.Series(stamps[ticks] if aligned else ticks).astype(str))
    axes.set_xlabel("time" if aligned else "steps from each one's start")
    legend_above(axes)
    return axes


def forecast(states: pd.DataFrame, ahead: pd.DataFrame, column: str | None = None, axes: Axes = None) -> Axes:
    """One sequence's latest values, and its forecast with the band between the outer quantiles."""
    axes = prepared(axes, (10, 2.5))
    ahead = one_series(ahead, "mean", "forecast")
    ahead = ahead[ahead["column"] == (column or ahead["column"].iloc[0])]
    name = "value" if "value" in states else f"value[{ahead['column'].iloc[0]}]"
    past = states.tail(5 * len(ahead))
    low, high = ahead.filter(regex=r"^q\d").columns[[0, -1]]
    label = f"{float(high[1:]) - float(low[1:]):g}% interval"
    axes.plot(past["time"], past[name], ".-", color=INK, linewidth=0.6, markersize=3)
    axes.fill_between(ahead["time"], ahead[low], ahead[high], color=MAIN, alpha=0.2, linewidth=0, label=label)
    axes.plot(ahead["time"], ahead.get("q50", ahead["mean"]), color=MAIN, label="median" if "q50" in ahead else "mean")
    axes.set_ylabel(ahead["column"].iloc[0], parse_math=False)
    _concise_dates(axes, past["time"].to_numpy())
    legend_above(axes)
    return axes


def _edges(places: np.ndarray) -> np.ndarray:
    """Each point's left and right edge, which lie halfway to its neighbours."""
    halves = np.diff(places) / 2
    middles = np.repeat(places[:-1] + halves, 2)
    return np.concatenate([places[:1] - halves[:1].sum(), middles, places[-1:] + halves[-1:].sum()])


def _concise_dates(axes: Axes, stamps: np.ndarray) -> None:
    if stamps.dtype.kind == "M":
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]


def _places(states: pd.DataFrame, axes: Axes) -> np.ndarray:
    """Along the axis: the times, or for several sequences, the steps end to end with a line between each two."""
    starts = np.flatnonzero(np.diff(pd.factorize(states["sequence"])[0])) + 0.5
    if 0 < len(starts) <= 100:
        axes.vlines(starts, 0, 1, transform=axes.get_xaxis_transform(), color=MUTED, linewidth=0.5)
    return np.arange(len(states)) if len(starts) else states["time"].to_numpy()
