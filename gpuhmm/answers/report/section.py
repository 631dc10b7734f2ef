"""One series' part of the report."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpuhmm.answers import doubts, formatting, paths, plots
from gpuhmm.answers.future_covariates import covariate_names
from gpuhmm.answers.plots.style import Axes
from gpuhmm.answers.report import words
from gpuhmm.answers.tables import Tables
from gpuhmm.posterior.stored_fit import Names

PLOTTED_COLUMNS = 3
PLOTTED_SEQUENCES = 3
MOST_NAMED = 12
LISTED_EPISODES = 300
MOST_AHEAD = 30  # steps
SIMULATED = 50_000  # values, for the regimes' densities
MOST_REPLICATES = 200
WIDTH = 11
DPI = 130


def new_figure(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def image(axes: Axes) -> str:
    """The whole figure that these axes are in, as a URL."""
    picture = io.BytesIO()
    axes.figure.savefig(picture, format="png", dpi=DPI)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


class Section:
    def __init__(self, fit: Tables, row: Any, members: Names, backend: str) -> None:
        """In a pooled fit, `members` has the sequences that the user named."""
        self.row = row
        self._fit = fit
        self._name = row.Index
        self._index = fit.stored.places[row.Index]
        self._backend = backend
        self.trial = doubts.trial(fit.stored, self._index)
        self.alternatives = doubts.alternatives(fit.stored, self._index)
        self.near_count = doubts.near_count(fit.stored, self._index) if fit.stored.merging else None
        self._regimes = fit.regimes(row.Index)
        self._states = fit.states(row.Index, probabilities=True, backend=backend)
        self._episodes = paths.episodes(fit.stored, self._states)
        sequences = list(self._states["sequence"].unique())
        named = fit.stored.chosen(0, members).sequence_names if members else sequences
        self.sequences = named[:MOST_NAMED] if len(named) < len(sequences) else sequences[:PLOTTED_SEQUENCES]
        self.sequence_count = len(sequences)
        self.draws = self._regimes["draws"][0]
        self._columns = [name[6:-1] or None for name in self._states if name.startswith("value")][:PLOTTED_COLUMNS]
        [self.check] = fit.check(row.Index, backend=backend).to_dict("records")
        self.episode_count = len(self._episodes)

    def finding(self) -> str:
        subject = f"This set of {self.sequence_count:,} sequences" if self.sequence_count > 1 else "The series"
        ending = self.sequence_count == 1 and len(self._regimes) > 1 and self._fit.model.ordered
        found = words.of_one(subject, self.row.regimes_prob, self._regimes, self._fit.model)
        return f"{found} {words.latest(self._states, self._episodes)}" if ending else found

    def colour(self, state: str) -> str:
        order = list(self._regimes["state"])
        return plots.colour(order[list(map(str, order)).index(state)], order)

    def tables(self) -> list[tuple[bool, formatting.Rows, str]]:
        return [(rare, *formatting.regime_rows(table)) for rare, table in self._regimes.groupby("rare")]

    def heat_map(self) -> str:
        return image(plots.members(self._states, new_figure(1.2 + 0.16 * min(self.sequence_count, 50)).subplots()))

    def course(self, sequence: str) -> str:
        states = self._states[self._states["sequence"] == sequence]
        several = len(self._regimes) > 1
        heights = [2.2 if len(self._columns) == 1 else 1.5] * len(self._columns) + [0.7] * several
        figure = new_figure(sum(heights) + 0.6)
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for place, column in enumerate(self._columns):
            if (legend := plots.regimes(states, column, panels[place]).get_legend()) and place:
                legend.remove()
        if several:
            plots.probabilities(states, panels[-1])
        return image(panels[0])

    def histogram(self) -> str:
        """Of the first column, unless it holds text."""
        if self._fit.stored.columns[0] in self._fit.stored.outline.text_columns:
            return ""
        simulated = self._fit.simulate(self._name, count=min(-(-SIMULATED // len(self._states)), MOST_REPLICATES))
        return image(plots.densities(self._states, simulated, self._columns[0], new_figure(2.2).subplots()))

    def hierarchy(self) -> str:
        """Its plot, unless no states are merged."""
        if not self._fit.stored.merging or (table := self._fit.hierarchy(self._name)).empty:
            return ""
        return image(plots.hierarchy(table, self.row.regimes, new_figure(2.1).subplots()))

    def other_cut(self) -> str:
        """The first plotted sequence, at the number of regimes that is nearly as probable."""
        states = self._fit.with_regimes(self.near_count).states(self._name, backend=self._backend)
        states = states[states["sequence"] == self.sequences[0]]
        return image(plots.regimes(states, self._columns[0], new_figure(1.9).subplots()))

    def episodes(self) -> formatting.Rows:
        """The latest first, of the plotted sequences."""
        table = self._episodes[self._episodes["sequence"].isin(self.sequences)].tail(LISTED_EPISODES)[::-1]
        columns = {"regime": table["state"].astype(str)}
        if self.sequence_count > 1:
            columns["sequence"] = table["sequence"]
        columns["from"] = table["start"].astype(str)
        columns["to"] = table["end"].astype(str)
        columns["steps"] = table["length"].map(formatting.figure)
        if "time_unit" in table:
            columns[table["time_unit"].iloc[0]] = table["duration"].map("{:,.1f}".format)
        columns["certainty"] = table["certainty"].map("{:.2f}".format)
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def switching(self) -> tuple[list[str], formatting.Rows]:
        """A plot for each covariate of the transitions, and their slopes."""
        covariates = self._fit.model.transitions.covariates
        if not covariates.columns:
            return [], []
        names = list(filter(covariates.drives, covariate_names(self._fit.stored)))[:PLOTTED_COLUMNS]
        plotted = (plots.switching(self._fit, name, self._name, new_figure(3.2).subplots(1, 2)) for name in names)
        return [image(panels[0]) for panels in plotted], formatting.slope_rows(self._fit.slopes(self._name))

    def forecast(self) -> tuple[str, str]:
        """Its plot, or why there is none."""
        stored = self._fit.stored
        sequence = self.sequences[0]
        states = self._states[self._states["sequence"] == sequence]
        numeric = [name for name in stored.columns if name not in stored.outline.text_columns]
        if names := covariate_names(stored):
            return "", f"A forecast needs the future values of {', '.join(names)}."
        if not numeric or len(states) < 2:
            return "", ""
        steps = int(np.clip(len(states) // 10, 2, MOST_AHEAD))
        ahead = self._fit.forecast(steps, sequence if stored.members else self._name, backend=self._backend)
        ahead = ahead[ahead["sequence"] == sequence]
        return image(plots.forecast(states, ahead, numeric[0], new_figure(2.4).subplots())), ""

    def residuals(self) -> str:
        table = self._fit.residuals(self._name, backend=self._backend)
        panels = new_figure(2.5).subplots(1, 2)
        plots.residuals(table, self._columns[0], panels[0])
        plots.autocorrelation(table, self._columns[0], panels[1])
        return image(panels[0])

    def chains(self) -> str:
        last = ["transitions"] * self._fit.model.ordered
        layout: Any = [["counts", "k_plus", *last], ["counts", "log_likelihood", *last]]
        panels = new_figure(2.7).subplot_mosaic(layout, width_ratios=[3, 4, 2.4][: 2 + len(last)])
        plots.state_counts(self._fit, self._name, panels["counts"])
        plots.trace(self._fit, self._name, "k_plus", panels["k_plus"]).set(xlabel="", xticklabels=[])
        plots.trace(self._fit, self._name, "log_likelihood", panels["log_likelihood"])
        if last:
            plots.transitions(self._fit.transitions(self._name), panels["transitions"])
        return image(panels["counts"])
