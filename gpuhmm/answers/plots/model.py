"""Plots of the transitions, and of the residuals."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpuhmm.answers.checks import autocorrelations, order_test
from gpuhmm.answers.formatting import per_window
from gpuhmm.answers.plots import style
from gpuhmm.answers.plots.style import ABOVE, INK, MAIN, MOST_LABELS, MUTED
from gpuhmm.answers.tables import Tables

USUAL_LAGS = 30
LINES = ("-", "--", ":", "-.")


def transitions(table: pd.DataFrame, axes: style.Axes = None) -> style.Axes:
    """One series' mean transition matrix. `table` is from `Fit.transitions`."""
    axes = style.prepared(axes)
    names = style.one_series(table, "to_state", "transitions")["to_state"].unique()
    matrix = table["prob"].to_numpy()[: len(names) ** 2].reshape(len(names), -1)
    axes.imshow(np.sqrt(matrix), cmap="Blues", vmin=0, vmax=1.1)  # the root brings out the rare transitions
    for (row, column), value in np.ndenumerate(matrix) if len(matrix) <= 7 else ():
        text = f"{value:.{3 if len(matrix) <= 4 else 2}f}".removeprefix("0")
        axes.text(column, row, text, ha="center", va="center", color="white" if value > 0.45 else INK, fontsize="small")
    ticks = range(0, len(matrix), -(-len(matrix) // MOST_LABELS))
    axes.set(xlabel=f"to regime\n{per_window(table)}".strip(), ylabel="from regime")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [str(name)[:12] for name in names[ticks]], parse_math=False)
    return axes


def switching(fit: Tables, covariate: str, series: str | None = None, axes: style.Axes = None) -> style.Axes:
    """On two axes: transition probabilities and long-run shares against a covariate, with 90% intervals."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 2, figsize=(10, 3.4), layout="constrained")[1]
    values = fit.covariate_range(covariate, series)
    changes = fit.transitions(series, at={covariate: values}).query("from_state != to_state")
    order = list(fit.regimes(series)["state"])
    left, right = axes
    for place, ((source, target), part) in enumerate(changes.groupby(["from_state", "to_state"], sort=False)):
        line = LINES[place % max(len(order) - 1, 1) % len(LINES)]
        _curve(
            left, values, part.filter(regex="^prob"), place, line, style.colour(source, order), f"{source} to {target}"
        )
    shares = fit.stationary(series, at={covariate: values})
    for place, (state, part) in enumerate(shares.groupby("state", sort=False)):
        _curve(right, values, part.filter(regex="^share"), place, "-", style.colour(state, order), style.title(state))
    for own, quantity in ((left, "transition probability"), (right, "share in the long run")):
        style.prepared(own).set(ylim=(0, None), ylabel=f"{quantity}, with 90% interval")
        own.set_xlabel(covariate, parse_math=False)
        style.legend_above(own, 6)
    return axes


def _curve(axes: style.Axes, values: list, table: pd.DataFrame, place: int, line: str, tint: str, label: str) -> None:
    """Draw a mean and its interval. Over the levels of a text covariate they are points, shifted aside by `place`."""
    figures = table.to_numpy().T
    if isinstance(values[0], str):
        errors = np.abs(figures[1:] - figures[0])
        axes.errorbar(np.arange(len(values)) + 0.05 * place, figures[0], errors, fmt="o", color=tint, label=label)
        axes.set_xticks(range(len(values)), values, parse_math=False)
    elif figures[0].any():
        axes.plot(values, figures[0], line, color=tint, label=label)
        axes.fill_between(values, *figures[1:], color=tint, alpha=0.15, linewidth=0)


def residuals(table: pd.DataFrame, column: str | None = None, axes: style.Axes = None) -> style.Axes:
    """One series' pseudo-residuals against a standard normal's quantiles. `table` is from `Fit.residuals`."""
    axes = style.prepared(axes)
    scores = np.sort(_residuals(table, column).dropna())
    expected = ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    shown = (np.abs(expected) > 2.5) | (np.arange(len(scores)) % -(-(len(scores) + 1) // 1000) == 0)
    axes.axline((0, 0), slope=1, color=MUTED, linewidth=0.8)
    axes.plot(expected[shown], scores[shown], ".", color=MAIN, markersize=3)
    axes.set(xlabel="normal quantile", ylabel="residual")
    return axes


def autocorrelation(table: pd.DataFrame, column: str | None = None, axes: style.Axes = None) -> style.Axes:
    """The autocorrelation of one series' pseudo-residuals, with a band that holds 90% of it if they are independent.

    It goes on as far as the lag that `check` finds worst, if the check fails there.
    """
    axes = style.prepared(axes)
    width = table.attrs.get("widths", {}).get(table["series"].iloc[0], 1)
    table = table[table.groupby("sequence", observed=True).cumcount() % width == width - 1]
    scores = _residuals(table, column).to_numpy()
    lengths = np.bincount(pd.factorize(table["sequence"])[0])
    found, counts = autocorrelations(scores, lengths, int(lengths.max()) // 2)
    (_, fails), lag = order_test(found, counts, 1)
    found = found[: max(USUAL_LAGS, (lag + 2) * fails)]
    limit = ndtri(0.95) / np.sqrt(max(counts[0], 1))
    axes.axhspan(-limit, limit, color=MUTED, alpha=0.25, linewidth=0, label="90% if independent")
    axes.vlines(width * (np.arange(len(found)) + 1), 0, found, color=MAIN, linewidth=min(3, 120 / len(found)))
    axes.set(xlabel="lag", ylabel="autocorrelation")
    axes.legend(**ABOVE)
    return axes


def _residuals(table: pd.DataFrame, column: str | None) -> pd.Series:
    return style.one_series(table, "time", "residuals")[f"residual[{column}]" if column else table.columns[3]]
