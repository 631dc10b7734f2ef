"""The report's opening, for a fit of many series or members."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuhmm.answers.fleet.courses import courses
from gpuhmm.answers.fleet.groups import LEVEL, Switches
from gpuhmm.answers.plots.fleet import fleet
from gpuhmm.answers.report import words
from gpuhmm.answers.report.section import image, new_figure
from gpuhmm.answers.tables import Tables

TOLERANCE = 2  # steps
MOST_LOOKS = 12
RECENT = 3  # steps


def _as_text(times: pd.Series) -> pd.Series:
    return times.convert_dtypes().astype(str).where(times.notna())


class Look(NamedTuple):
    series: str
    reason: str


class Fleet:
    def __init__(self, fit: Tables, latest: pd.DataFrame, backend: str) -> None:
        """`latest` is the table of that name."""
        self._courses = courses(fit.stored, None, backend)
        switches = Switches(self._courses, TOLERANCE)
        self._groups = switches.groups()
        self._busy = switches.busy_times()
        if len(fit.series) == 1 and not fit.stored.members:
            latest = latest.assign(series=latest["sequence"])
        now = latest.sort_values("surprise", na_position="first").drop_duplicates("series", keep="last")
        now = now.set_index("series").reindex(switches.names).assign(group=self._groups)
        times = switches.axis.times
        # Series that are numbered from 0 share no present, so each is held to its own end.
        ends = (
            np.full(len(now), len(times)) if times.dtype.kind == "M" else np.searchsorted(times, now["time"], "right")
        )
        now["is_silent"] = ~(now["last_seen"] >= times[np.maximum(ends - RECENT, 0)])
        pairs = zip(self._courses, now["since"].to_numpy(), strict=True)
        now["has_switched"] = np.array([since in own.times[1:][-RECENT:] for own, since in pairs]) & ~now["is_silent"]
        self.now = now.assign(**{name: _as_text(now[name]) for name in ("since", "last_seen")})

    def picture(self) -> str:
        height = np.clip(1 + 0.16 * len(self._courses), 2.2, 6.5)
        return image(fleet(self._courses, self._groups, new_figure(height).subplots()))

    def finding(self) -> str:
        grouped = self._groups[self._groups >= 0]
        found = "No group of them clearly switches together."
        if len(grouped):
            found = (
                f"{len(grouped):,} of them fall into {words.counted(grouped.max() + 1, 'group')} that switch together."
            )
            found = found.replace("group that switch ", "group that switches ")
        for row in self._busy.astype({"time": str}).nlargest(1, "switching").itertuples():
            found += f" The busiest time is {row.time}, near which {row.switching:,.0f} switch."
        return found

    def looks(self, summary: pd.DataFrame) -> list[Look]:
        """Those that most need one: by a value that is rare among so many, a failure, silence, a switch or a doubt."""
        now = self.now
        rare = now[now["surprise"] > np.log(len(now) / (10 * LEVEL))].sort_values("surprise", ascending=False)
        switched = now[now["has_switched"]].sort_values("prob", ascending=False)
        silent = now["last_seen"][now["is_silent"]]
        summary = summary if len(summary) > 1 else summary[:0]
        kinds: list[Any] = [
            [Look(name, f"Its last value is far out (surprise {own:.1f}).") for name, own in rare["surprise"].items()],
            [
                Look(row.series, f"It could not be fitted: {row.failure}.")
                for row in summary.itertuples()
                if row.failure
            ],
            [Look(name, f"It has had no value since {own}.") for name, own in silent.dropna().items()],
            [Look(row.Index, f"It has just switched, at {row.since}.") for row in switched.itertuples()],
            [
                Look(row.series, f"It did not converge: {row.criterion}.")
                for row in summary.itertuples()
                if row.criterion
            ],
        ]
        ranked = sorted((place, kind, look) for kind, own in enumerate(kinds) for place, look in enumerate(own))
        looks: dict[str, Look] = {}
        for _, _, look in sorted(ranked[:MOST_LOOKS], key=lambda entry: entry[1]):
            looks.setdefault(look.series, look)
        return list(looks.values())
