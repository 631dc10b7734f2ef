"""Colours, and what every plot begins with."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import pandas as pd

from gpuhmm.errors import InputError

Axes = Any
MAIN = "#2a6fbb"
SECOND = "#e69f00"
INK = "#222222"
MUTED = "#999999"
# Okabe and Ito's colours come first, as they suit colour-blind readers.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#b8a800"]
PALETTE += [matplotlib.colors.to_hex(matplotlib.colormaps["tab20b"](7 * index % 20)) for index in range(20)]
MOST_LABELS = 12
LEGEND = {"frameon": False, "fontsize": "small"}
ABOVE = LEGEND | {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}  # for a legend above its axes


def colour(state: Any, states: Sequence[Any] = ()) -> str:
    """By a regime's number, or by its name's place among `states`."""
    place = state
    if isinstance(state, str):
        place = list(states).index(state) if state in states and state != "new" else -1
    return PALETTE[int(place) % len(PALETTE)] if place >= 0 else MUTED


def title(state: Any) -> str:
    return state if isinstance(state, str) and not state.isdigit() else f"regime {state}"


def prepared(axes: Axes, size: tuple[float, float] = (4.5, 3)) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def one_series(table: Any, column: str, method: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or column not in table or table["series"].nunique() > 1:
        raise InputError(f"this plots one series' {method}, as fit.{method}(name) gives them")
    return table


def legend_above(axes: Axes, columns: int = MOST_LABELS + 1) -> Any:
    artists = *axes.lines, *axes.collections, *axes.containers
    handles = [one for one in artists if not one.get_label().startswith(("_child", "_nolegend"))]
    legend = axes.legend(handles, ["."] * len(handles), ncols=columns, handletextpad=0.3, columnspacing=1, **ABOVE)
    # The labels are set afterwards, so that a user's name is neither hidden nor read as mathematics.
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label()[:30], parse_math=False)
    return legend


def order_of(states: pd.DataFrame) -> list[Any]:
    return list(states.attrs.get("regimes") or states["state"].dropna().unique())
