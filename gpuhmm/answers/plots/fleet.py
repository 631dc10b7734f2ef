"""The plot of a whole fleet."""

import matplotlib
import numpy as np
import pandas as pd

from gpuhmm.answers.fleet.courses import Axis, Course
from gpuhmm.answers.plots.style import INK, Axes, prepared

MOST_NAMED = 50  # rows
MOST_ROWS = 1500
MOST_GROUPS = 12  # that are labelled
REACH = 2  # of the colours, in standard deviations


def fleet(courses: list[Course], groups: np.ndarray, axes: Axes = None) -> Axes:
    """Time by series, in order of group. A regime's colour says how it differs from its series' usual behaviour."""
    axes = prepared(axes, (10, 5))
    axis = Axis(courses)
    order = np.argsort(np.where(groups < 0, len(groups), groups), kind="stable")
    shown = [courses[place] for place in order[:: -(-len(order) // MOST_ROWS)]]
    with np.errstate(invalid="ignore"):
        image = np.array([axis.totals(course, course.heights) / axis.totals(course) for course in shown])
    colours = matplotlib.colormaps["coolwarm"].with_extremes(bad="white")
    extent = -0.5, image.shape[1] - 0.5, len(order) - 0.5, -0.5
    drawn = axes.imshow(image, colours, aspect="auto", interpolation="nearest", vmin=-REACH, vmax=REACH, extent=extent)
    bar = axes.figure.colorbar(drawn, ax=axes, ticks=[-REACH, 0, REACH], aspect=35, pad=0.01)
    bar.set_ticklabels(["low or\ncalm", "usual", "high or\nvolatile"])
    ticks = np.unique(np.linspace(0, image.shape[1] - 1, 7).astype(int))
    axes.set_xticks(ticks, pd.Series(axis.times[ticks]).astype(str))
    _label_rows(axes, [courses[place].name for place in order], groups[order])
    return axes


def _label_rows(axes: Axes, names: list[str], groups: np.ndarray) -> None:
    """By name where there are few, and otherwise by the groups that are large enough to show."""
    firsts = np.flatnonzero(np.diff(groups, prepend=-2))
    sizes = np.diff(firsts, append=len(groups))
    large = sizes >= len(groups) / (3 * MOST_GROUPS)
    for first in np.union1d(firsts[large], (firsts + sizes)[large]):
        axes.axhline(first - 0.5, color=INK, linewidth=0.8)
    if len(names) <= MOST_NAMED:
        axes.set_yticks(range(len(names)), [name[:30] for name in names], parse_math=False, fontsize="small")
        return
    titles = ["no group" if group < 0 else f"group {group}" for group in groups[firsts[large]]]
    axes.set_yticks(
        (firsts + sizes / 2)[large], [f"{title} ({size:,})" for title, size in zip(titles, sizes[large], strict=True)]
    )
