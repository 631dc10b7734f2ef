"""One self-contained HTML page about a fit."""

import warnings
from collections.abc import Callable
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib import style

from gpuhmm.answers import doubts, formatting, plots
from gpuhmm.answers.report import words
from gpuhmm.answers.report.fleet import Fleet
from gpuhmm.answers.report.section import Section, image, new_figure
from gpuhmm.answers.tables import Tables
from gpuhmm.posterior.relabel import LEAST_CLEAN
from gpuhmm.posterior.stored_fit import Names

PLOTTED = 12  # series, unless some are named; up to half are doubtful ones
LISTED = 5000  # series in the overview's table; a browser is slow with more
SPARK_WIDTH = 20  # numbers of regimes


def render(fit: Tables, series: Names, latest: Callable[[], pd.DataFrame], backend: str) -> str:
    summary = fit.summary()
    rows = formatting.by_doubt(summary, doubts.are_unsure(fit.stored, summary))
    sound = rows[rows["clean_share"].notna()]
    is_fleet = len(sound) and len(fit.stored.values("constant_data")["length"]) > 1
    fleet = Fleet(fit, latest(), backend) if is_fleet else None
    looks = fleet.looks(rows) if fleet else []
    if series is None:
        urgent = sound[sound["series"].isin([look.series for look in looks])]
        doubtful = pd.concat([urgent, sound[sound["doubtful"]]]).drop_duplicates("series")
        chosen = pd.concat([sound[~sound["doubtful"]].head(PLOTTED // 2), doubtful.head(PLOTTED // 2), sound])
        series = list(chosen["series"].drop_duplicates().head(PLOTTED)) or list(rows["series"][:1])
    now = fleet.now if fleet else pd.DataFrame(columns=["group", "state", "since", "surprise"])
    details = sound.set_index("series").reindex(fit.summary(series)["series"]).dropna(subset="status")
    template = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template.filters |= {"figure": formatting.figure}
    with style.context(["default", {"font.size": 9}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has every name in full
        return template.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
            fit=fit,
            columns=fit.stored.tree.groups["observed_data"]["column"].values,
            attributes=fit.stored.tree.attributes,
            finding=words.of_many(rows, fit.model),
            overview=image(plots.overview(rows, new_figure(2.2).subplots())) if len(sound) > 1 else None,
            fleet=fleet,
            looks=looks,
            rows=list(rows.head(LISTED).join(now[["group", "state", "since", "surprise"]], on="series").itertuples()),
            has_support=bool(rows["support"].notna().any()),
            sparks=_sparks(fit, rows.head(LISTED)),
            anchors={name: f"series-{place}" for place, name in enumerate(details.index)},
            details=[
                Section(fit, row, series if fit.stored.members else None, backend) for row in details.itertuples()
            ],
            least_clean=LEAST_CLEAN,
        )


def _sparks(fit: Tables, rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Each series' distribution of regimes as an SVG path of bars, and in words."""
    shares = fit.distribution().loc[rows["series"]]
    width = 100 / max(shares.shape[1], SPARK_WIDTH // 2)
    sparks = []
    for _, row in shares.iterrows():
        bars = (f"M{(k - 1) * width:.1f} 16v-{16 * p:.1f}h{0.8 * width:.1f}V16z" for k, p in row.items() if p >= 0.02)
        sparks.append(("".join(bars), formatting.likeliest(row)))
    return sparks
