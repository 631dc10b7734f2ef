"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from gpuhmm.answers import formatting, plots
from gpuhmm.answers.source import Names
from gpuhmm.answers.tables import Tables

PLOTTED = 12  # series, unless some are named; up to half are doubtful ones
PLOTTED_COLUMNS = 3
LISTED = 5000  # series in the overview's table; a browser is slow with more
SPARK_WIDTH = 20  # numbers of regimes
DPI = 150


def render(fit: Tables, series: Names, backend: str) -> str:
    rows = formatting.by_doubt(fit.summary())
    sound = rows[rows["clean_share"].notna()]
    if series is None:
        chosen = pd.concat([sound[sound["doubtful"]].head(PLOTTED // 2), sound[~sound["doubtful"]], sound])
        series = list(chosen["series"].drop_duplicates().head(PLOTTED))
    details = sound.set_index("series").reindex(fit.summary(series)["series"]).dropna(subset="status")
    template = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template.filters |= {"figure": formatting.figure, "colour": plots.colour}
    with style.context(["default", {"font.size": 9}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has every name in full
        return template.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
            fit=fit,
            columns=fit.tree.groups["observed_data"]["column"].values,
            attributes=fit.tree.attributes,
            statuses=rows["status"].value_counts(),
            overview=_overview(rows) if len(sound) > 1 else None,
            rows=list(rows.head(LISTED).itertuples()),
            sparks=_sparks(fit, rows.head(LISTED)),
            anchors={name: f"series-{place}" for place, name in enumerate(details.index)},
            details=[_detail(fit, row, backend) for row in details.itertuples()],
            least_clean=formatting.LEAST_CLEAN,
        )


def _sparks(fit: Tables, rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Each series' distribution of regimes as an SVG path of bars, and in words."""
    shares = fit.distribution().loc[rows["series"]]
    width = 100 / max(shares.shape[1], SPARK_WIDTH // 2)
    return [
        (
            "".join(
                f"M{(k - 1) * width:.1f} 16v-{16 * p:.1f}h{0.8 * width:.1f}V16z" for k, p in row.items() if p >= 0.02
            ),
            formatting.likeliest(row),
        )
        for _, row in shares.iterrows()
    ]


def _overview(rows: pd.DataFrame) -> str:
    figure = Figure((11, 2.2), layout="constrained")
    plots.overview(rows, figure.subplots())
    return _image(figure)


def _detail(fit: Tables, row: Any, backend: str) -> dict[str, Any]:
    name, regimes = row.Index, fit.regimes(row.Index)
    tables = [(rare, *formatting.regime_rows(table)) for rare, table in regimes.groupby("rare")]
    images = _course(fit, fit.states(name, backend=backend)), _checks(fit, name)
    return {"row": row, "draws": regimes["draws"][0], "tables": tables, "images": images}


def _course(fit: Tables, states: pd.DataFrame) -> str:
    columns = [name[6:-1] or None for name in states if name.startswith("value")][:PLOTTED_COLUMNS]
    heights = [2.2 if len(columns) == 1 else 1.5] * len(columns) + [0.6] * fit.model.ordered
    figure = Figure((11, sum(heights) + 0.7), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for place, column in enumerate(columns):
        if (legend := plots.regimes(states, column, panels[place]).get_legend()) and place:
            legend.remove()
    if fit.model.ordered:
        plots.changes(states, panels[-1])
    panels[-1].set_xlabel("time" if states["sequence"].nunique() == 1 else "steps, with the sequences end to end")
    return _image(figure)


def _checks(fit: Tables, name: str) -> str:
    figure = Figure((11, 2.7), layout="constrained")
    last = ["transitions"] * fit.model.ordered
    panels = figure.subplot_mosaic(
        [["counts", "k_plus", *last], ["counts", "log_likelihood", *last]], width_ratios=[3, 4, 2.4][: 2 + len(last)]
    )
    plots.state_counts(fit, name, panels["counts"])
    plots.trace(fit, name, "k_plus", panels["k_plus"]).set(xlabel="", xticklabels=[])
    plots.trace(fit, name, "log_likelihood", panels["log_likelihood"])
    if last:
        plots.transitions(fit.transitions(name), panels["transitions"])
    return _image(figure)


def _image(figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=DPI)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
